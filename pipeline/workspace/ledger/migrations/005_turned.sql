-- Version 1 said only in its note that a plate looked turned. The code is what refuses `clear`.
UPDATE holds SET reasons = reasons || ';turned'
WHERE note LIKE '%Turning the plate by 180 degrees would explain%' AND reasons NOT LIKE '%turned%';
