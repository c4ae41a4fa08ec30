"""Write the parts of the docs that the code already states: measurements, settings and codes."""

from testkit.places import ROOT
from testkit.reference import pages

if __name__ == "__main__":
    for name, text in pages().items():
        (ROOT / "docs" / name).write_text(text, "utf-8")
