"""Where the project, the public data and all that is derived from it lie."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PUBLIC_DATA", ROOT.parent / "shared" / "data"))
BUILD = ROOT / "build"
"""Git ignores it."""
