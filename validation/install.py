"""Install from a built wheel and from a git URL, each in a new environment, and analyse a slide."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from validation.data import DATA, ROOT


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, slide = Path(scratch), DATA.resolve() / "slides" / "lung-squamous-20x"
        subprocess.run(
            [sys.executable, "-m", "build", "--outdir", folder, ROOT],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        for name, source in (
            ("wheel", next(folder.glob("*.whl"))),
            ("git", f"git+{ROOT.resolve().as_uri()}"),
        ):
            venv.create(folder / name, with_pip=True)
            programs = folder / name / "bin"
            subprocess.run(
                [programs / "pip", "install", "--quiet", "--no-compile", source], check=True
            )
            subprocess.run(
                [programs / "lymphlens", "analyze", slide, "--out", f"{name}-result"],
                cwd=folder,
                check=True,
            )
            print(f"Installed from the {name}, it works.\n", flush=True)


if __name__ == "__main__":
    main()
