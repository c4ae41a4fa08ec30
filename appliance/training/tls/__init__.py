"""The TLS network: examples, simulated scenes, scoring and freezing."""
