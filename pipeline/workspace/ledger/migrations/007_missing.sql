-- Whom a plate's sample sheet lists and its genotypes lack.
CREATE TABLE missing (
    batch INTEGER NOT NULL REFERENCES batches,
    digest TEXT NOT NULL,
    sheet_plate TEXT NOT NULL,
    sample_id TEXT NOT NULL,
    well TEXT NOT NULL,
    looks_cut INTEGER NOT NULL,
    PRIMARY KEY (batch, digest, sample_id)
);
