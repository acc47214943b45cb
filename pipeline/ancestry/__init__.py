"""The supervised admixture model: frequencies, the solver, resamples and ranges."""
