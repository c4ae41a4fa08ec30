"""Where the public data and the model-labelled references are."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PUBLIC_DATA", ROOT.parent / "shared" / "data"))
ATLAS = Path(os.environ.get("ATLAS_SLIDES", ROOT.parent / "atlas"))
"""Git copies of the repositories that the public data's `atlas.csv` lists."""
LABELS = ROOT / "validation" / "labels"
BUILD = ROOT / "build"
"""For all that is derived from the data. Git ignores it."""
DOSSIER = BUILD / "dossier"
