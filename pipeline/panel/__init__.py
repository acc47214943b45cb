"""The reference panel: its store, and the build that admits, merges and refines candidates."""
