"""Simulated populations, families and plates, with the truth beside them."""
