"""Tells kinds of guest kernel apart by their content."""

import struct
from pathlib import Path

BZIMAGE_MAGIC = b"HdrS"
BZIMAGE_MAGIC_OFFSET = 0x202
MULTIBOOT_MAGIC = 0x1BADB002
MULTIBOOT_SEARCH = 8192
MULTIBOOT_HEADER = struct.Struct("<III")
ELF64_MAGIC = b"\x7fELF\x02"


def _head(kernel: Path) -> bytes:
    with kernel.open("rb") as file:
        return file.read(MULTIBOOT_SEARCH)


def is_bzimage(kernel: Path) -> bool:
    return _head(kernel).startswith(BZIMAGE_MAGIC, BZIMAGE_MAGIC_OFFSET)


def is_elf64(kernel: Path) -> bool:
    return _head(kernel).startswith(ELF64_MAGIC)


def is_multiboot(kernel: Path) -> bool:
    head = _head(kernel)
    offsets = range(0, len(head) - MULTIBOOT_HEADER.size + 1, 4)
    headers = (MULTIBOOT_HEADER.unpack_from(head, offset) for offset in offsets)
    return any(header[0] == MULTIBOOT_MAGIC and sum(header) % 2**32 == 0 for header in headers)
