"""How long work says how far it is."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the name of a stage, the parts done and the parts in all."""


def no_progress(stage: str, done: int, total: int) -> None:
    """For callers who do not watch."""
