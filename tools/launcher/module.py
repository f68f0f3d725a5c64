"""Builds transom.ko for one of Debian's cloud kernels, with no root and outside the source tree.

Kbuild writes beside the sources, so it works on a copy of them, laid out as in the checkout.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from launcher import packages
from launcher.errors import LauncherError
from launcher.kernels import DEFAULT_VERSION, Kernel, debian_kernel
from launcher.process import jobs, run, say
from launcher.workspace import ROOT, build_dir, cache_dir, cached, locked

SOURCE = Path("sdk/module")
INPUTS = (SOURCE, Path("guest-abi"))
FILE = "transom.ko"
COPIES_LIST = "copied-sources.txt"

# BTF would need pahole, and only tracers read it.
OPTIONS = ("W=1", "KCFLAGS=-Werror", "CONFIG_DEBUG_INFO_BTF_MODULES=")
# Those of GCC's options that decide what the source means. Clang refuses many of the others.
PORTABLE_OPTION = re.compile(r"-(D|U|I|O|std=|nostdinc|include|fshort-wchar|funsigned-char).*")


def _suits_kbuild(path: Path) -> bool:
    """Kbuild quotes nothing, neither for make nor for the shell."""
    return re.fullmatch(r"[\w/.+@-]+", str(path.resolve())) is not None


def headers(kernel: Kernel) -> Path:
    """The folder for `make -C`, with the headers of exactly this kernel."""
    package = f"linux-headers-{kernel.release}"

    def download(folder: Path) -> None:
        say(f"downloading {package}")
        try:
            packages.unpack(package, folder, along=("linux-headers-", "linux-kbuild-"))
        except packages.NotOfferedError as error:
            cure = f"If Debian has withdrawn this kernel, delete {kernel.root} to get the newest."
            raise LauncherError(f"{error}\n{cure}") from error
        # Debian's Makefile includes the kernel's own from where it would be installed.
        makefile = folder / "usr/src" / package / "Makefile"
        beside = "$(dir $(lastword $(MAKEFILE_LIST)))../"
        makefile.write_text(makefile.read_text().replace("/usr/src/", beside))

    if not _suits_kbuild(cache_dir()):
        raise LauncherError(
            f"Kbuild cannot work in {cache_dir()}: set TRANSOM_CACHE to a plain path"
        )
    return cached(package, download) / "usr/src" / package


def make(kernel: Kernel, folder: Path) -> None:
    """Runs Kbuild in a folder that holds the module's source."""
    packages.ensure(packages.MODULE)
    run(["make", f"-j{jobs()}", "-C", headers(kernel), f"M={folder}", *OPTIONS, "modules"])


def work_dir(kernel: Kernel) -> Path:
    """In the build folder, unless Kbuild could not work there."""
    folder = build_dir("module")
    if not _suits_kbuild(folder):
        folder = cache_dir() / f"module-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"
    return folder / kernel.release


def _read_sources() -> dict[Path, bytes]:
    files = sorted(file for folder in INPUTS for file in (ROOT / folder).rglob("*"))
    return {file.relative_to(ROOT): file.read_bytes() for file in files if file.is_file()}


def _copy_sources(sources: Mapping[Path, bytes], folder: Path) -> None:
    """Touches only what has changed, so that make does no more than it must."""
    listing = folder / COPIES_LIST
    for name in listing.read_text().splitlines() if listing.exists() else ():
        if Path(name) not in sources:
            (folder / name).unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    listing.write_text("".join(f"{path}\n" for path in sources))
    for path, content in sources.items():
        copy = folder / path
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def _rebuild(kernel: Kernel, folder: Path) -> None:
    say(f"building {FILE} in {folder}")
    try:
        make(kernel, folder / SOURCE)
    except LauncherError as error:
        # The compiler names the copies, which nobody should edit.
        copy = re.compile(rf"{re.escape(str(folder))}/(\S+\.[ch])\b")
        raise LauncherError(copy.sub(lambda found: str(ROOT / found[1]), str(error))) from error
    partial = folder / f"{FILE}.partial"
    run(["strip", "--strip-debug", "-o", partial, folder / SOURCE / FILE])
    partial.replace(folder / FILE)


def build(version: str = DEFAULT_VERSION) -> Path:
    """Brings the module up to date. Make takes seconds to find nothing to do, so a digest tells."""
    kernel = debian_kernel(version)
    folder = work_dir(kernel)
    with locked(folder):
        sources, stamp = _read_sources(), folder / "digest"
        digest = hashlib.sha256(repr((OPTIONS, sources)).encode()).hexdigest()
        if not ((folder / FILE).exists() and stamp.exists() and stamp.read_text() == digest):
            stamp.unlink(missing_ok=True)
            _copy_sources(sources, folder)
            _rebuild(kernel, folder)
            stamp.write_text(digest)
    return folder / FILE


def _clang_options(command: str, folder: Path) -> Iterator[str]:
    """The kernel's headers become system headers, which clang-tidy does not judge."""
    for word in shlex.split(command.replace("-include ", "-include")):
        if word.startswith("-I") and not word.startswith(f"-I{folder}"):
            yield f"-isystem{word.removeprefix('-I')}"
        elif PORTABLE_OPTION.fullmatch(word):
            yield word.replace(str(folder), str(ROOT))


def compile_commands(version: str) -> Iterator[dict[str, Any]]:
    """Entries of a compilation database for the checkout's files, from what Kbuild recorded."""
    folder, directory = build(version).parent, str(headers(debian_kernel(version)))
    for source in sorted((ROOT / SOURCE).rglob("*.c")):
        record = folder / source.relative_to(ROOT).with_name(f".{source.stem}.o.cmd")
        if record.exists():
            command = record.read_text().partition(" := ")[2].partition(" -c -o ")[0]
            arguments = ["clang", "-w", *_clang_options(command, folder), "-c", str(source)]
            yield {"directory": directory, "file": str(source), "arguments": arguments}
