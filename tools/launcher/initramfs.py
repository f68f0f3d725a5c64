"""Makes initramfs images, from BusyBox and from this computer's files and libraries.

The images are not compressed: unpacking costs an emulator more than loading does.
"""

import os
import re
import shutil
import stat
from collections.abc import Container, Iterable, Mapping
from pathlib import Path, PurePosixPath

from launcher import build, packages
from launcher.errors import STATUS_NOT_FOUND, LauncherError, UsageError
from launcher.machine import GIB
from launcher.process import run, say
from launcher.workspace import cached

BUSYBOX = "/bin/busybox"
LOADER_CACHE = Path("/etc/ld.so.cache")
LOADER_FALLBACK = Path("/usr/lib")  # searched when no other place has a library
MOUNT_POINTS = ("/dev", "/proc", "/sys")
CONSOLE_DEVICE = (5, 1)
ELF_MAGIC = b"\x7fELF"
SHEBANG_LIMIT = 256
MAX_COPIED_GIB = 1  # Linux takes its initramfs below 2 GiB
INTERACTIVE_SHELL = "exec sh -i"


def _cpio_entry(inode: int, name: str, mode: int, content: bytes) -> bytes:
    """One member in the "newc" format, owned by root and dated 1970."""
    encoded = os.fsencode(name) + b"\0"
    major, minor = CONSOLE_DEVICE if stat.S_ISCHR(mode) else (0, 0)
    fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, major, minor, len(encoded), 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + encoded
    return head + bytes(-len(head) % 4) + content + bytes(-len(content) % 4)


def _shared_libraries(program: Path, provided: Container[str]) -> list[Path]:
    lines = run(["ldd", program], check=False).splitlines(keepends=True)
    listing = "".join(line for line in lines if line.strip().partition(" => ")[0] not in provided)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise LauncherError(f"{program} needs {missing[0]}, which is missing", STATUS_NOT_FOUND)
    return [Path(name) for name in re.findall(r"\t(?:.* => )?(.*/.*) \(0x[0-9a-f]+\)", listing)]


def _interpreters(first_line: bytes) -> list[Path]:
    """The programs that a `#!` line runs: the one it names, and the one that `env` looks up."""
    words = os.fsdecode(first_line.removeprefix(b"#!")).split()
    if words and Path(words[0]).name == "env":
        operands = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        names = [words[0], *operands[:1]]
    else:
        names = words[:1]
    return [Path(found) for name in names if (found := shutil.which(name))]


class Initramfs:
    """A tree of files. A later entry replaces an earlier one, and parents are made as needed."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, bytes]] = {}
        self._copied: set[Path] = set()
        self._copied_bytes = 0
        self._provided: set[str] = set()

    def __contains__(self, path: str) -> bool:
        return path in self._entries

    def _add(self, path: str, mode: int, content: bytes = b"") -> None:
        for parent in PurePosixPath(path).parents:
            self._entries.setdefault(str(parent), (stat.S_IFDIR | 0o755, b""))
        self._entries[path] = (mode, content)

    def add_directory(self, path: str, permissions: int = 0o755) -> None:
        self._add(path, stat.S_IFDIR | permissions)

    def add_file(self, path: str, content: bytes, permissions: int = 0o755) -> None:
        self._add(path, stat.S_IFREG | permissions, content)

    def add_link(self, path: str, target: str) -> None:
        self._add(path, stat.S_IFLNK | 0o777, os.fsencode(target))

    def add_console(self) -> None:
        self._add("/dev/console", stat.S_IFCHR | 0o600)

    def provide_library(self, path: Path) -> None:
        """Programs that are copied later use the guest's file at `path`, not this computer's."""
        self._provided.add(path.name)
        self.add_link(str(LOADER_FALLBACK / path.name), str(path))

    def copy_libraries(self, program: Path) -> None:
        """Copies the loader and the shared libraries that an ELF file needs."""
        if libraries := _shared_libraries(program, self._provided):
            for library in (*libraries, LOADER_CACHE):
                self.copy(library)

    def copy(self, path: Path) -> None:
        """Copies a file or folder to the same path, with what its programs need to start."""
        named, real = Path(os.path.abspath(path)), Path(os.path.realpath(path))
        if any(place.is_relative_to(point) for place in (named, real) for point in MOUNT_POINTS):
            raise UsageError(f"{path}: the guest mounts its own {', '.join(MOUNT_POINTS)}")
        self._add_detours(path)
        if real.is_dir():
            self._copy_directory(named)
            return
        if real.exists() and not real.is_file():
            raise UsageError(f"{path}: not a regular file or a folder")
        # The link is kept, because a program may look for its libraries beside its real self.
        if named != real:
            self.add_link(str(named), str(real))
        if real not in self._copied:
            self._copied.add(real)
            self._copy_file(real)

    def _add_detours(self, path: Path) -> None:
        """The path a/../b leads to b only if there is a folder a."""
        for parent in path.parents:
            if parent.name == ".." and (detour := os.path.abspath(parent.parent)) not in self:
                self.add_directory(detour)

    def _copy_directory(self, folder: Path) -> None:
        self.add_directory(str(folder), stat.S_IMODE(folder.stat().st_mode))
        for child in sorted(folder.iterdir()):
            if child.is_symlink() and not child.is_file():
                self.add_link(str(child), os.readlink(child))
            elif child.is_file() or child.is_dir():
                self.copy(child)

    def _copy_file(self, path: Path) -> None:
        try:
            self._copied_bytes += path.stat().st_size
            if self._copied_bytes > MAX_COPIED_GIB * GIB:
                raise UsageError(f"{path}: the files to copy come to more than {MAX_COPIED_GIB}G")
            content = path.read_bytes()
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from error
        self.add_file(str(path), content, stat.S_IMODE(path.stat().st_mode))
        if content.startswith(b"#!"):
            for interpreter in _interpreters(content[:SHEBANG_LIMIT].partition(b"\n")[0]):
                self.copy(interpreter)
        elif content.startswith(ELF_MAGIC):
            self.copy_libraries(path)

    def write(self, path: Path) -> Path:
        with path.open("wb") as archive:
            for inode, name in enumerate(sorted(self._entries), 1):
                if name != "/":
                    archive.write(_cpio_entry(inode, name[1:], *self._entries[name]))
            archive.write(_cpio_entry(0, "TRAILER!!!", 0, b""))
        return path


def busybox() -> Path:
    """Unpacked, because installing the static BusyBox would remove the computer's own."""

    def download(folder: Path) -> None:
        say("downloading BusyBox")
        packages.unpack("busybox-static", folder)

    return cached("busybox", download) / "bin/busybox"


def busybox_applets() -> list[str]:
    return [name for name in run([busybox(), "--list"]).split() if name != "busybox"]


def busybox_initramfs(
    script: str = INTERACTIVE_SHELL,
    files: Iterable[Path] = (),
    programs: Mapping[str, Path] | None = None,
    base: Initramfs | None = None,
) -> Initramfs:
    """A system that runs the shell script on its console, and then powers off.

    Each of `files` is copied to the same path, and each of `programs` to /bin under its key.
    All goes on top of `base`, if there is one.
    """
    image = base or Initramfs()
    for folder in (*MOUNT_POINTS, "/root"):
        image.add_directory(folder)
    image.add_directory("/tmp", 0o1777)
    image.add_console()
    for applet in busybox_applets():
        image.add_link(f"/bin/{applet}", BUSYBOX)
    image.add_link("/usr/bin/env", BUSYBOX)
    image.add_file("/etc/passwd", b"root:x:0:0:root:/root:/bin/sh\n", 0o644)
    image.add_file("/etc/group", b"root:x:0:\n", 0o644)
    for file in files:
        image.copy(file)
    for name, program in (programs or {}).items():
        image.add_file(f"/bin/{name}", program.read_bytes())
        image.copy_libraries(program)
    image.add_file(BUSYBOX, busybox().read_bytes())
    image.add_file("/init", build.guest_program("transom-init").read_bytes())
    image.add_file("/etc/transom/rc", os.fsencode(f"{script}\n"))
    return image
