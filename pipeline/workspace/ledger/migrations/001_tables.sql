-- Format version 1. An assay is a plate's digest and a sample ID.

CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,  -- also a folder's name, perhaps where case is ignored
    plan TEXT NOT NULL,                        -- JSON: all that `resume` needs
    state TEXT NOT NULL,
    stage TEXT NOT NULL DEFAULT '',
    tasks_done INTEGER NOT NULL DEFAULT 0,
    tasks INTEGER NOT NULL DEFAULT 0,
    dashboard TEXT NOT NULL DEFAULT '',
    message TEXT NOT NULL DEFAULT '',
    counts TEXT NOT NULL DEFAULT '{}',         -- JSON, so that `status` need not count
    last_decision INTEGER NOT NULL DEFAULT 0,  -- the newest decision that the results reflect
    submitted TEXT NOT NULL,
    finished TEXT NOT NULL DEFAULT ''
);

-- A stored plate. Duplicates are sought among the plates that arrived with it or before it.
CREATE TABLE plates (digest TEXT PRIMARY KEY, arrival INTEGER NOT NULL);

-- The files that a plate was read from.
CREATE TABLE sources (
    digest TEXT NOT NULL,
    path TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (digest, path)
);

-- A plate as a batch names it.
CREATE TABLE submissions (
    batch INTEGER NOT NULL REFERENCES batches,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    sheet_digest TEXT NOT NULL,
    PRIMARY KEY (batch, name)
);

CREATE TABLE samples (
    batch INTEGER NOT NULL REFERENCES batches,
    digest TEXT NOT NULL REFERENCES plates,
    sample_id TEXT NOT NULL,
    plate TEXT NOT NULL,         -- the physical plate's name in this batch's results
    sheet_plate TEXT NOT NULL,   -- its Sample_Plate, which renaming the file does not change
    reported_sex TEXT NOT NULL,
    well TEXT NOT NULL,
    role TEXT NOT NULL,
    study TEXT NOT NULL,
    extraction_id TEXT NOT NULL,
    positive INTEGER,            -- as the sample table says, if it does
    call_rate REAL,
    status TEXT NOT NULL DEFAULT '',
    reasons TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (digest, sample_id, batch)
);
CREATE INDEX samples_by_id ON samples (sample_id);
CREATE INDEX samples_by_batch ON samples (batch);
CREATE INDEX samples_by_study ON samples (study) WHERE study != '';
CREATE INDEX samples_waiting ON samples (status) WHERE status IN ('review', 'recollect');

-- The physical plates that a batch's results show as held.
CREATE TABLE holds (
    batch INTEGER NOT NULL REFERENCES batches,
    digest TEXT NOT NULL,
    sheet_plate TEXT NOT NULL,
    plate TEXT NOT NULL,
    reasons TEXT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (digest, sheet_plate, batch)
);

-- What people decided. The newest decision on a subject stands, in every batch.
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('sample', 'plate')),
    subject TEXT NOT NULL,       -- a sample's ID or a plate's sheet_plate
    plate TEXT NOT NULL,
    action TEXT NOT NULL CHECK (action IN ('clear', 'recollect')),
    reasons TEXT NOT NULL,       -- the findings that it answers
    reason TEXT NOT NULL,
    user TEXT NOT NULL,
    time TEXT NOT NULL
);
CREATE INDEX decisions_by_subject ON decisions (digest, kind, subject);

-- Digests of the IDs of people who were forgotten.
CREATE TABLE tombstones (id_digest TEXT PRIMARY KEY, time TEXT NOT NULL);

-- Checksums of input files, which hold for as long as a file's signature does. A path
-- may be a person's ID, so only its digest is kept.
CREATE TABLE files (path_digest TEXT PRIMARY KEY, signature TEXT NOT NULL, sha256 TEXT NOT NULL);
