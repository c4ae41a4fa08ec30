"""The stored form of an analysis, and how earlier releases' results are read."""
