"""`pipeline nightly`: from an inbox to a batch, unattended."""
