"""The workspace on disk: its layout, ledger, locks and fingerprints."""
