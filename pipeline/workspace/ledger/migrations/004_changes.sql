-- When a sample's status or reasons last changed, for the export of changes.
ALTER TABLE samples ADD COLUMN changed TEXT NOT NULL DEFAULT '';
UPDATE samples SET changed = (SELECT finished FROM batches WHERE id = batch) WHERE status != '';

-- Statements part at a semicolon that ends a line, so a trigger's END shares its last one.
CREATE TRIGGER sample_changed AFTER UPDATE OF status, reasons ON samples
WHEN new.status != old.status OR new.reasons != old.reasons BEGIN
    UPDATE samples SET changed = strftime('%Y-%m-%dT%H:%M:%S+00:00') WHERE rowid = new.rowid; END;
CREATE TRIGGER sample_recovered AFTER INSERT ON samples WHEN new.status != '' BEGIN
    UPDATE samples SET changed = strftime('%Y-%m-%dT%H:%M:%S+00:00') WHERE rowid = new.rowid; END;
