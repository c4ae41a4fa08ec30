"""What the commands share: options, progress bars, and the exit status for each kind of error."""

import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn, TypeAlias

import typer

from appliance.domain.choices import Device, Histology, SpecimenType
from appliance.domain.errors import InputError, LymphLensError, SlideRefusedError
from appliance.domain.progress import Progress

FAILED = 1
WRONG_USAGE = 2
NOT_SCORED = 3

ConfigOption: TypeAlias = Annotated[
    Path | None,
    typer.Option("--config", envvar="LYMPHLENS_CONFIG", help="A TOML file of settings."),
]
DataOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="The folder for the inbox, database and reports."),
]
HistologyOption: TypeAlias = Annotated[Histology | None, typer.Option(case_sensitive=False)]
SpecimenOption: TypeAlias = Annotated[SpecimenType | None, typer.Option(case_sensitive=False)]
DeviceOption: TypeAlias = Annotated[
    Device | None,
    typer.Option(case_sensitive=False, help="auto, the default, takes CUDA when it works."),
]


def _checked_version(version: str) -> str:
    from appliance.inference.manifests import VERSION_PATTERN

    if version and not re.match(VERSION_PATTERN, version):
        raise typer.BadParameter("Use up to 60 letters, digits, dots and hyphens.")
    return version or time.strftime("site-%Y%m%d-%H%M%S")


VersionOption: TypeAlias = Annotated[
    str,
    typer.Option(
        callback=_checked_version, help="What reports will call it; by default, the time."
    ),
]


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        fail(f'This needs the `{extra}` extra: pip install ".[{extra}]".', FAILED)


def operator() -> str:
    """For the audit trail."""
    return f"command line, user {os.getuid()}"


def fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


@contextmanager
def exit_statuses() -> Iterator[None]:
    try:
        yield
    except SlideRefusedError as error:
        fail(str(error), NOT_SCORED)
    except InputError as error:
        fail(str(error), WRONG_USAGE)
    except LymphLensError as error:
        fail(str(error), FAILED)
    except OSError as error:
        fail(f"A file could not be read or written: {error.strerror or error}.", FAILED)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """On a terminal, one bar per stage. In a log, a line every half minute."""
    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    told = console.get_time()
    with Bars(console=console, transient=True, disable=not console.is_terminal) as bars:

        def show(stage: str, done: int, total: int) -> None:
            nonlocal told
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)
            if not console.is_terminal and console.get_time() - told > 30:
                told = console.get_time()
                print(f"{stage}: {done} of {total}", file=sys.stderr)

        yield show


def print_figures(figures: Mapping[str, object]) -> None:
    width = max(map(len, figures), default=0)
    for name, value in figures.items():
        print(f"{name:<{width}}  {value}")
