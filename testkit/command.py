"""The command, run in this process."""

import contextlib
import io

from appliance.cli.main import app


def run(*arguments):
    """What it prints. An error of ours is raised, not turned into an exit status."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app([str(each) for each in arguments], standalone_mode=False)
    return printed.getvalue()
