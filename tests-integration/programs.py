"""Runs a program in a process of its own, as its user would."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run(*command, folder, **variables):
    """What it prints. It must succeed, and it gets `folder` to work and to cache in."""
    environment = {**os.environ, "NUMBA_VULKAN_CACHE_DIR": str(folder / "cache"), **variables}
    environment.pop("NUMBA_VULKAN_CACHE", None)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(*arguments, folder, **variables):
    return run(sys.executable, *arguments, folder=folder, **variables)


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def example(name):
    """One of examples/, as a module of this process."""
    spec = importlib.util.spec_from_file_location(name, ROOT / "examples" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
