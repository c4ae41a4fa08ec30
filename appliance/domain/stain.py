"""The optics of haematoxylin and eosin."""

import numpy as np

OPTICAL_DENSITY = -np.log(np.maximum(np.arange(256), 1) / 255).astype(np.float32)
"""From an 8-bit intensity to absorbance, in natural logarithms."""

HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
EOSIN = np.array([0.07, 0.99, 0.11])
"""Absorbance of red, green and blue, as Ruifrok and Johnston (2001) measured it."""

STAINS = np.stack([HAEMATOXYLIN, EOSIN, np.cross(EOSIN, HAEMATOXYLIN)])
"""Rows: haematoxylin, eosin, and the direction that neither explains."""
