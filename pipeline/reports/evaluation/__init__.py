"""The pages of `pipeline evaluate` and `pipeline panel compare`."""
