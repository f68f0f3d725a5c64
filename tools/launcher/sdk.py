"""Installs the SDK: into a prefix on this computer, or its running parts into a Linux guest."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from launcher import build, module, packages
from launcher.errors import UsageError
from launcher.initramfs import INTERACTIVE_SHELL, Initramfs, busybox_initramfs
from launcher.process import run
from launcher.workspace import locked, scratch_dir

GUEST_PREFIX = Path("/usr/local")
GUEST_MODULE = "/lib/modules/transom.ko"  # tools/guest/init.c loads it
PROGRAMS = ("transom-criu", "transom-demo", "transom-gc")
RUNNING_PARTS = ("bin/*", "lib/*.so.*", "lib/transom/*")
SONAMES = "lib/*.so.[0-9]"


def _install(prefix: Path, *, root: Path | None = None) -> None:
    folder = build.build("tools", "sdk")
    destination = ["env", f"DESTDIR={root}"] if root else []
    install = ["cmake", "--install", str(folder), "--component", "sdk", "--prefix", str(prefix)]
    with locked(folder, quiet=True):
        run([*destination, *install])


def _require_writable(prefix: Path) -> None:
    nearest = next(place for place in (prefix, *prefix.parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise UsageError(f"cannot install in {prefix}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(
            f"cannot install in {prefix}: you may not write to {nearest}."
            " Choose a folder of your own, such as ~/.local"
        )


def install(prefix: Path) -> None:
    """As with `make install`, $DESTDIR goes before the prefix, which must be absolute."""
    _require_writable(Path(f"{os.environ.get('DESTDIR', '')}{prefix}").absolute())
    _install(prefix)


def add_to(image: Initramfs, version: str) -> None:
    """Adds the programs, the libraries that they load, and the module for that kernel."""
    packages.ensure(packages.MODULE)
    image.add_file(GUEST_MODULE, module.build(version).read_bytes(), 0o644)
    with scratch_dir() as root:
        _install(GUEST_PREFIX, root=root)
        staged = root / GUEST_PREFIX.relative_to("/")
        files = [file for pattern in RUNNING_PARTS for file in staged.glob(pattern)]
        # CMake's --strip would start a slower program once for each file.
        run(["strip", *(file for file in files if not file.is_symlink())])
        for file in files:
            path = str(GUEST_PREFIX / file.relative_to(staged))
            if file.is_symlink():
                image.add_link(path, os.readlink(file))
            else:
                image.add_file(path, file.read_bytes())
        for library in staged.glob(SONAMES):
            image.provide_library(GUEST_PREFIX / library.relative_to(staged))
        # What a preload needs comes with the program that it is loaded into.
        for program in staged.glob("bin/*"):
            image.copy_libraries(program)


def initramfs(
    version: str,
    script: str = INTERACTIVE_SHELL,
    files: Iterable[Path] = (),
    programs: Mapping[str, Path] | None = None,
) -> Initramfs:
    """Like `busybox_initramfs`, with the SDK, and with the module loaded before the script runs."""
    image = Initramfs()
    add_to(image, version)
    return busybox_initramfs(script, files, programs, base=image)
