"""A drawn slide with known contents. It tests plumbing, and says nothing of accuracy."""
