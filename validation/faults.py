"""The long fault run, on both databases. It needs root, to mount the small disk that it fills."""

import sys
import tempfile
from pathlib import Path

from testkit.faults import fault_run
from testkit.peers import Postgres
from validation.targets import report


def main():
    figures = {}
    with Postgres() as postgres:
        for name, database, size in (
            ("PostgreSQL", postgres, (200, 32, 3)),
            ("SQLite", None, (60, 10, 3)),
        ):
            with tempfile.TemporaryDirectory() as folder:
                tally = fault_run(Path(folder), database, *size, seed=0)
            print(*tally["problems"], sep="\n")
            tally["problems"] = len(tally["problems"])
            figures |= {f"{name}: {what}": count for what, count in tally.items()}
    return report(figures, at_most={name: 0 for name in figures if name.endswith("problems")})


if __name__ == "__main__":
    sys.exit(main())
