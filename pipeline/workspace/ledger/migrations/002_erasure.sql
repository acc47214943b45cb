-- NULL once `forget` has finished. Until then, JSON: the other IDs that have the person's genome.
ALTER TABLE tombstones ADD COLUMN unfinished TEXT;

-- How many of a batch's samples were dropped because their IDs had been forgotten.
ALTER TABLE batches ADD COLUMN left_out INTEGER NOT NULL DEFAULT 0;

-- Every plate that was ever submitted or recovered, and so may be on disk though it failed.
CREATE TABLE known_plates (digest TEXT PRIMARY KEY, name TEXT NOT NULL);
INSERT OR IGNORE INTO known_plates SELECT digest, name FROM submissions ORDER BY batch DESC;
