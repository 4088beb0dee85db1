"""The command line. Heavy imports wait until a command needs them, so that --help is quick."""

import os
import sys

from wmplan.cli import assess, files, runs, suites
from wmplan.cli.common import app

__all__ = ["app", "assess", "files", "main", "runs", "suites"]


def main() -> None:
    sys.path.append(os.getcwd())  # finds module:object beside the user, and last, so it shadows nothing
    app(prog_name="wmplan")
