"""The cells overrule the network. The map is 100 by 200 pixels of 8 µm, with tumour on the left."""

import numpy as np
import pytest

from appliance.analysis.compartments import _overrule_by_cells
from appliance.analysis.tissue import Survey
from appliance.domain.cells import RAYS, CellKind, Cells
from appliance.domain.geometry import Spacing
from appliance.domain.maps import Compartment

SPOT = np.s_[30:70, 130:170]


@pytest.mark.parametrize(
    ("called", "pitch", "kind", "haematoxylin", "expected"),
    [
        (Compartment.EPITHELIUM, 2, CellKind.EPITHELIAL, 30, Compartment.EPITHELIUM),
        (Compartment.EPITHELIUM, 1, CellKind.LYMPHOCYTE, 30, Compartment.STROMA),
        (Compartment.EPITHELIUM, 20, CellKind.OTHER, 10, Compartment.NECROSIS),
        (Compartment.STROMA, 5, CellKind.OTHER, 60, Compartment.NECROSIS),
        (Compartment.STROMA, 1, CellKind.LYMPHOCYTE, 60, Compartment.STROMA),
        (Compartment.STROMA, 5, CellKind.OTHER, 10, Compartment.STROMA),
    ],
    ids=["tumour", "lymphoid", "debris", "crush", "dark infiltrate", "scar"],
)
def test_what_a_spot_is_taken_for(called, pitch, kind, haematoxylin, expected):
    classes = np.full((100, 200), Compartment.STROMA, np.uint8)
    absorbance, codes = np.full((100, 200, 3), 30, np.uint8), np.full((100, 200), -1)
    classes[:, :100], codes[::2, :100:2] = Compartment.EPITHELIUM, CellKind.EPITHELIAL.code
    classes[SPOT], absorbance[SPOT], codes[SPOT][::pitch, ::pitch] = called, haematoxylin, kind.code
    xy = np.float32((np.argwhere(codes >= 0)[:, ::-1] + 0.5) * 8)
    ones = np.ones((len(xy), RAYS), np.float32)
    cells = Cells(xy, codes[codes >= 0].astype(np.uint8), ones[:, 0], ones, Spacing(1, 1))
    _overrule_by_cells(classes, Survey(None, absorbance, np.ones(classes.shape, bool)), cells)
    assert (classes[42:58, 142:158] == expected).all()
