"""Print figures beside their intervals and targets, and keep them for the dossier."""

import json
import sys
import time
from pathlib import Path

from validation.data import DOSSIER

FIGURES = "figures.json"


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def own_folder():
    """Where the running script keeps its figures and pictures."""
    folder = DOSSIER / Path(sys.argv[0]).stem
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def report(figures, at_least=None, at_most=None, intervals=None):
    """Returns an exit status: 1 if a target is missed."""
    targets = {name: (f"at least {v}", figures[name] >= v) for name, v in (at_least or {}).items()}
    targets |= {name: (f"at most {v}", figures[name] <= v) for name, v in (at_most or {}).items()}
    width, rows = max(map(len, figures)), []
    for name, value in figures.items():
        (target, met), interval = targets.get(name, ("", True)), (intervals or {}).get(name)
        span = "({:.3f} to {:.3f})  ".format(*interval) if interval else ""
        print(f"{name:<{width}}  {value:>9.4f}  {span}{target}{'' if met else '  MISSED'}")
        rows.append(
            {
                "name": name,
                "value": float(value),
                "interval": interval,
                "target": target,
                "met": bool(met),
            }
        )
    (own_folder() / FIGURES).write_text(json.dumps(rows, indent=1), "utf-8")
    return int(not all(met for _, met in targets.values()))
