"""Sending reports on."""
