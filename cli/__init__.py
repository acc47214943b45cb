"""The `pipeline` command: each command parses, calls one workflow and presents."""
