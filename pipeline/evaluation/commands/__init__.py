"""The work of `pipeline evaluate` and `pipeline panel compare`."""
