"""Run a program, and the Python processes that it starts, with numba.cuda on Vulkan.

The program gets an interpreter of its own. Its tracebacks, signals and ``__main__`` are then
the usual ones, and it can still set environment variables before NumPy and Numba are imported.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

STARTUP = Path(__file__).with_name("startup")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="module", action="store_true", help="SCRIPT names a module")
    # One remainder, since argparse would take a "--" that follows a separate SCRIPT for its own.
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]")


def execute(options: argparse.Namespace) -> int:
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        print("numba-vulkan run: name the script to run", file=sys.stderr)
        return 2
    command = [sys.executable, *(["-m"] if options.module else []), *program]
    if os.name == "nt":  # where exec returns to the shell at once, without the exit status
        return subprocess.call(command, env=environment())
    os.execve(sys.executable, command, environment())


def environment() -> dict[str, str]:
    """This process's environment, changed so that Python starts with the redirection in place."""
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    path = [str(STARTUP), *(entry for entry in inherited if entry not in ("", str(STARTUP)))]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
