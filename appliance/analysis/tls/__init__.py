"""Tertiary lymphoid structures: a network proposes, a contour refines, criteria validate."""
