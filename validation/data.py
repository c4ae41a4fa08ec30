"""Where the public data and the model-labelled references are."""

import os
from pathlib import Path

from testkit.places import BUILD, DATA, ROOT

__all__ = ["ATLAS", "BUILD", "DATA", "DOSSIER", "LABELS", "ROOT"]

ATLAS = Path(os.environ.get("ATLAS_SLIDES", ROOT.parent / "atlas"))
"""Git copies of the repositories that the public data's `atlas.csv` lists."""
LABELS = ROOT / "validation" / "labels"
DOSSIER = BUILD / "dossier"
