"""Debian's cloud kernels, unpacked into the cache and never installed."""

import lzma
import re
from dataclasses import dataclass
from pathlib import Path

from launcher import packages
from launcher.errors import LauncherError
from launcher.process import say
from launcher.workspace import cached

METAPACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
DEFAULT_VERSION = "6.12"


@dataclass(frozen=True)
class Kernel:
    root: Path

    @property
    def image(self) -> Path:
        return next(self.root.glob("boot/vmlinuz-*"))

    @property
    def release(self) -> str:
        """What `uname -r` prints."""
        return self.image.name.removeprefix("vmlinuz-")

    def modules(self, name: str) -> dict[str, bytes]:
        """The module and all that it depends on, uncompressed, in the order to load them."""
        path = next(self.root.rglob(f"{name}.ko*"), None)
        if path is None:
            raise LauncherError(f"{self.image.name} has no module {name}")
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        modules: dict[str, bytes] = {}
        if depends := re.search(rb"\0depends=([\w,-]+)\0", content):
            for dependency in depends[1].decode().split(","):
                modules |= self.modules(dependency)
        return modules | {name: content}


def debian_kernel(version: str = DEFAULT_VERSION) -> Kernel:
    def download(folder: Path) -> None:
        say(f"downloading Debian's Linux {version}")
        packages.unpack(METAPACKAGES[version], folder, metapackage=True)

    return Kernel(cached(f"linux-{version}", download))
