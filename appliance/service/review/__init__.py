"""Correcting, signing, amending and withdrawing a report."""
