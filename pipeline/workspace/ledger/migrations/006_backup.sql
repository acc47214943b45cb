-- Rises with each change to decisions, tombstones or parents, to show which of the ledger and
-- their backup is the newer.
CREATE TABLE revision (number INTEGER NOT NULL);
INSERT INTO revision VALUES (
    (SELECT count(*) FROM decisions) + (SELECT count(*) FROM tombstones) + (SELECT count(*) FROM parents)
);

-- Whether another batch published while this one ran, so that pairs between them may be unfound.
ALTER TABLE batches ADD COLUMN overtaken INTEGER NOT NULL DEFAULT 0;
