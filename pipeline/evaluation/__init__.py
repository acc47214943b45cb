"""Measures of the accuracy of estimates, panels and arrays. `commands` runs and reports them."""
