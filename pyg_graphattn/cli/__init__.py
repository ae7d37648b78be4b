"""The ``pyg-graphattn`` command."""

import os
import sys
from collections.abc import Sequence

from pyg_graphattn.cli._commands import COMMANDS
from pyg_graphattn.cli._parser import make_parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(make_parser().parse_args(argv))
    try:
        return COMMANDS[arguments.pop("command")](**arguments) or 0
    except BrokenPipeError:  # As under `| head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"pyg-graphattn: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
