"""A batch: `run.py` orders the stages, and each has a module named as on the dashboard."""
