"""A result in each format, one module per format."""
