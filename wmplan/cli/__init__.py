"""The command line. Heavy imports wait until a command needs them, so that --help is quick."""

import os
import sys

from wmplan.cli.common import app

# Importing these registers their commands, in the order in which --help lists them.
from wmplan.cli import runs, files, installation  # noqa: F401  # isort: skip


def main() -> None:
    sys.path.append(os.getcwd())  # for the user's module:object; last, so that it shadows no package
    app(prog_name="wmplan")
