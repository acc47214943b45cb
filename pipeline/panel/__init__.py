"""The reference panel, and the steps that refine one."""
