"""The command line. Heavy imports wait until a command needs them, so that --help is quick."""

import os
import sys

from wmplan.cli import files, installation, runs  # noqa: F401 (importing them registers their commands)
from wmplan.cli.common import app


def main() -> None:
    sys.path.append(os.getcwd())  # for the user's module:object; last, so that it shadows no package
    app(prog_name="wmplan")
