"""The compartment network: labels, batches, scoring and freezing."""
