"""`pipeline evaluate` and `pipeline panel compare`: gather the estimates, measure, write."""
