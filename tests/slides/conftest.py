import cv2
import numpy as np
import pytest


@pytest.fixture(scope="package")
def rgb():
    """Smooth, different everywhere, and H&E-coloured, so a misplaced or miscoloured tile shows."""
    coarse = np.random.default_rng(0).integers((150, 60, 140), (240, 190, 230), (12, 16, 3))
    return cv2.resize(coarse.astype(np.uint8), (912, 688), interpolation=cv2.INTER_CUBIC)
