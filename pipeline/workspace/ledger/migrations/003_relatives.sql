-- The parents that a plate's sheet or genotype file reports. `sample_id` is the child.
CREATE TABLE parents (
    digest TEXT NOT NULL,
    sample_id TEXT NOT NULL,
    other_id TEXT NOT NULL,
    PRIMARY KEY (digest, sample_id, other_id)
);
CREATE INDEX parents_by_parent ON parents (other_id);

-- Whom a batch's relatives.tsv names from other batches, so that their records gain the pair.
CREATE TABLE named_relatives (
    other_id TEXT NOT NULL,
    batch INTEGER NOT NULL REFERENCES batches,
    PRIMARY KEY (other_id, batch)
);
