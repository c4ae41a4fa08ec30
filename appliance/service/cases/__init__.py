"""Which case a slide belongs to, and what follows from a case's slides."""
