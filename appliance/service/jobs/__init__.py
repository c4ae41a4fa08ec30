"""The queue of slides, and the workers that analyse them."""
