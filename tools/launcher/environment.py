"""The virtual environment that holds the pinned packages of the tests and benchmarks."""

import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from launcher import packages
from launcher.process import run, say
from launcher.workspace import cache_dir, locked

SYSTEM_PYTHON = "/usr/bin/python3"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def python() -> Path:
    """The environment's interpreter. An environment cannot be renamed, so a file marks it done."""
    folder = cache_dir() / f"venv-{hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:16]}"
    interpreter, done = folder / "bin/python", folder / "complete"
    with locked(folder):
        if not done.exists():
            packages.ensure(packages.VENV)
            say(f"installing Python packages in {folder}")
            run([SYSTEM_PYTHON, "-m", "venv", "--clear", folder])
            run([interpreter, "-m", "pip", "install", "--requirement", REQUIREMENTS])
            done.touch()
    return interpreter


def enter(arguments: Sequence[str]) -> None:
    """Starts the launcher again inside the environment, unless it is there already."""
    interpreter = python()
    if not Path(sys.prefix).samefile(interpreter.parents[1]):
        entry = Path(__file__).with_name("__main__.py")
        os.execv(interpreter, [str(interpreter), "-I", str(entry), *arguments])
