"""Where the launcher keeps things, and how launchers that run at once share those places.

A cache entry is made under its own lock and appears by one rename, so readers need no lock.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from launcher.process import say

ROOT = Path(__file__).resolve().parents[2]


def cache_dir() -> Path:
    """The folder for downloads, the emulator and the virtual environment."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("TRANSOM_CACHE") or base / "transom").absolute()
    path.mkdir(parents=True, exist_ok=True)
    return path


def build_dir(preset: str) -> Path:
    return Path(os.environ.get("TRANSOM_BUILD_DIR") or ROOT / "build").absolute() / preset


@contextmanager
def locked(path: Path, *, quiet: bool = False) -> Iterator[None]:
    """Holds the lock that guards `path`. The kernel drops it if the launcher is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not quiet:
                say(f"waiting for another launcher to finish with {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """Returns the cache's folder `name`, which `make` fills in if it is not there yet."""
    path = cache_dir() / name
    if path.exists():
        return path
    with locked(path):
        if not path.exists():
            partial = path.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(path)
    return path


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(BlockingIOError, FileNotFoundError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)
        finally:
            os.close(descriptor)


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """A temporary folder. Its owner keeps it locked, so a killed launcher's can be swept up."""
    parent = cache_dir() / "scratch"
    with locked(parent, quiet=True):
        parent.mkdir(exist_ok=True)
        for other in parent.iterdir():
            _remove_if_abandoned(other)
        folder = Path(tempfile.mkdtemp(dir=parent))
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)
