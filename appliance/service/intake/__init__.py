"""The ways in which slides arrive."""
