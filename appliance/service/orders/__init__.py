"""What the hospital's records say of a case."""
