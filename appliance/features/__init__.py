"""Pure functions from cells to the features of Ding (2022) and of the PD-L1 texture paper."""
