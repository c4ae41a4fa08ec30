"""The cell network: labels, batches, loss, scoring and freezing."""
