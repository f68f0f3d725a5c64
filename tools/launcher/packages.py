"""Debian packages: installs those that a job needs, and unpacks others without root."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from launcher.errors import LauncherError
from launcher.process import run, run_aloud, say
from launcher.workspace import cache_dir, locked

_TABLE = Path(__file__).with_name("packages.txt").read_text()
_GROUPS = {name: tuple(names.split()) for name, names in re.findall(r"(?m)^([a-z-]+):(.*)", _TABLE)}

COMPILER = _GROUPS["compiler"]
MODULE = _GROUPS["module"]
ISO = _GROUPS["iso"]
QEMU = _GROUPS["qemu"]
BOCHS = _GROUPS["bochs"]
UNIT_TESTS = _GROUPS["unit-tests"]
SYSTEM_TESTS = _GROUPS["system-tests"]
CRIU = _GROUPS["criu"]
REDIS = _GROUPS["redis"]
LINTERS = _GROUPS["linters"]
VENV = _GROUPS["venv"]
ANY_BOOT = COMPILER + MODULE + ISO + QEMU + BOCHS
WORKLOADS = CRIU + REDIS

APT_LOCK_SECONDS = 600

_installed: set[str] = set()


def _missing(names: list[str]) -> list[str]:
    unknown = [name for name in names if name not in _installed]
    if unknown:
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n", *unknown]
        _installed.update(re.findall(r"^installed (\S+)$", run(query, check=False), re.MULTILINE))
    return [name for name in names if name not in _installed]


def _as_root() -> list[str] | None:
    """The words that run a command as root without asking anything, if there are any."""
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo") and run(["sudo", "-n", "id", "-u"], check=False).strip() == "0":
        return ["sudo", "-n"]
    return None


def _install(names: list[str]) -> None:
    install = ["install", "-y", "--no-install-recommends", *names]
    root = _as_root()
    if root is None:
        raise LauncherError(
            "some packages are missing. Install them with:\n"
            f"sudo sh -c 'apt-get update; apt-get {shlex.join(install)}'"
        )
    say(f"installing {' '.join(names)}")
    apt = [*root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]
    apt += ["-o", f"DPkg::Lock::Timeout={APT_LOCK_SECONDS}"]
    # One unreachable repository fails the update, though the others may have all that is needed.
    run_aloud([*apt, "update"])
    if not run_aloud([*apt, *install]):
        raise LauncherError(f"apt-get could not install {' '.join(names)}")


def ensure(names: Iterable[str]) -> None:
    """Installs those of the packages that are missing, or says how to."""
    if not shutil.which("dpkg-query"):
        raise LauncherError("dpkg-query is missing: the launcher needs Debian 12")
    wanted = sorted(set(names))
    if not _missing(wanted):
        return
    with locked(cache_dir() / "install"):
        if missing := _missing(wanted):
            _install(missing)


class NotOfferedError(LauncherError):
    """apt's sources have no package of that name."""


@contextmanager
def _archive(name: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yields apt's options, for a fresh state in the cache, and the package's dependencies."""
    state = cache_dir() / "apt"
    options = ["-o", f"Dir::State::Lists={state}/lists", "-o", f"Dir::Cache={state}"]
    with locked(state):
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        update = run(["apt-get", *options, "-q", "update"], check=False)
        record = run(["apt-cache", *options, "show", "--no-all-versions", name], check=False)
        if f"Package: {name}" not in record.splitlines():
            raise NotOfferedError(f"apt's sources do not offer {name}:\n{update}")
        depends = "".join(re.findall(r"^Depends:(.*)", record, re.MULTILINE))
        yield options, re.findall(r"(?:^|,) (\S[^\s,]*)", depends)


def unpack(
    name: str, folder: Path, *, metapackage: bool = False, along: tuple[str, ...] = ()
) -> None:
    """Unpacks a package, or the one that a metapackage stands for.

    Those of its dependencies whose names start with one of `along` go into the same folder.
    """
    with _archive(name) as (options, depends):
        names = depends[:1] if metapackage else [name]
        names += [dependency for dependency in depends if dependency.startswith(along)]
        run(["apt-get", *options, "download", *names], cwd=folder)
    for archive in sorted(folder.glob("*.deb")):
        run(["dpkg-deb", "--extract", archive, folder])
        archive.unlink()
