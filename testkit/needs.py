"""What a test needs from outside. Where it is missing the test skips, but in CI it fails."""

import os
import shutil
import socket
import time

import pytest


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    path = shutil.which(name)
    require(path, f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=120):
    """The condition's first true value. For another process, whose events cannot be waited on."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
