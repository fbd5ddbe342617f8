"""The command line. Each subcommand is a module with ``add_arguments`` and ``execute``."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from numba_vulkan.cli import cache, doctor, info, run, tune

COMMANDS = {"info": info, "doctor": doctor, "run": run, "cache": cache, "tune": tune}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand that `arguments` name, and return the exit status."""
    parser = argparse.ArgumentParser(prog="numba-vulkan", description="Numba's Vulkan target.")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = (command.__doc__ or "").partition("\n")[0]
        command.add_arguments(subparsers.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    return COMMANDS[options.command].execute(options)
