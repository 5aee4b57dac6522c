"""The real programs that tests run against."""

import os
import shutil

import pytest


def require(name):
    """The program's path. Without it the test is skipped, or fails if CI=true."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")
    return path
