"""A batch, stage by stage: plan, ingest, check, relate, judge, estimate, publish."""
