"""Makes bootable ISO images, with a GRUB that holds only the modules that its script uses."""

import re
import shutil
from pathlib import Path

from launcher import packages
from launcher.machine import SUPERVISOR_PORT
from launcher.process import run

PLATFORM = Path("/usr/lib/grub/i386-pc")
BASE_MODULES = ("biosdisk", "iso9660", "normal", "boot")
MODULE_OF_COMMAND = {
    "acpi": "acpi",
    "linux": "linux",
    "initrd": "linux",
    "multiboot": "multiboot",
    "module": "multiboot",
    "multiboot2": "multiboot2",
    "module2": "multiboot2",
}
FAILURE_EVENT = b"error GRUB could not load the files; the machine may have too little memory\n"


def quote(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


def cmdline_words(cmdline: str) -> list[str]:
    """Splits a kernel's command line. GRUB joins it again, and quotes the words with spaces."""
    return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"|\S)+', cmdline)]


class BootImage:
    """The files of an ISO and the commands that load them, gathered in a folder of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._commands: list[list[str]] = []
        (folder / "boot/grub").mkdir(parents=True)

    def add(self, name: str, content: Path | bytes) -> str:
        """Returns the path by which GRUB finds the file."""
        if isinstance(content, Path):
            shutil.copyfile(content, self._folder / name)
        else:
            (self._folder / name).write_bytes(content)
        return f"/{name}"

    def command(self, *words: str) -> None:
        self._commands.append(list(words))

    def script(self, *, supervised: bool) -> str:
        lines = [" ".join([name, *map(quote, words)]) for name, *words in self._commands]
        if not supervised:
            return "\n".join([*lines, "boot", ""])
        # GRUB shows its errors on a screen that nobody sees, and then waits for a key.
        event = " ".join(map(str, FAILURE_EVENT))
        report = f"for byte in {event}; do outb {SUPERVISOR_PORT} $byte; done"
        checked = [f"if ! {line}; then return; fi" for line in lines]
        return "\n".join(["function load {", *checked, "boot", "}", "load", report, ""])

    def write(self, iso: Path, *, supervised: bool) -> Path:
        packages.ensure(packages.ISO)
        (self._folder / "boot/grub/grub.cfg").write_text(self.script(supervised=supervised))
        modules = [*BASE_MODULES, *(MODULE_OF_COMMAND[name] for name, *_ in self._commands)]
        if supervised:
            modules.append("iorw")
        core = "boot/grub/eltorito.img"
        mkimage = ["grub-mkimage", "-O", "i386-pc-eltorito", "-p", "/boot/grub", "-o", core]
        run([*mkimage, "-d", PLATFORM, *dict.fromkeys(modules)], cwd=self._folder)
        mkisofs = ["xorriso", "-as", "mkisofs", "-quiet", "-r", "-V", "TRANSOM", "-b", core]
        mkisofs += ["-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
        # With a master boot record, the same image boots from a USB stick.
        mkisofs += ["--grub2-boot-info", "--grub2-mbr", str(PLATFORM / "boot_hybrid.img")]
        run([*mkisofs, "-o", iso.absolute(), "."], cwd=self._folder)
        return iso
