"""The scripts behind every published figure. Run them with `python -m validation.NAME`."""
