"""Open a slide and serve its pixels at the resolution asked for."""
