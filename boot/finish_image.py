"""Turn the linked image into the file that boots: finish_image.py LINKED OUTPUT.

Writes the functions' names into the space that image.ld reserves, in the form that
arch/x86/backtrace.c reads. Drops the section headers and all that is not loaded: GRUB refuses a
file with a relocation section, and would load the debugging information.
"""

import struct
import sys
from pathlib import Path
from typing import NamedTuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
E_PHOFF, E_SHOFF, E_PHNUM, E_SHNUM, E_SHSTRNDX = 5, 6, 10, 12, 13
SEGMENT = struct.Struct("<8xQ16xQ16x")  # p_offset, p_filesz
SECTION = struct.Struct("<II8xQQQI20x")
SYMBOL = struct.Struct("<IBxHQ8x")  # st_name, st_info, st_shndx, st_value
RELOCATION = struct.Struct("<8xQ8x")  # r_info
ENTRY = struct.Struct("<II")
STT_FUNC = 2
R_X86_64_RELATIVE = 8


class Section(NamedTuple):
    name: int
    type: int
    address: int
    offset: int
    size: int
    link: int

    def content(self, image: bytearray) -> bytes:
        return bytes(image[self.offset : self.offset + self.size])


def string_at(image: bytearray, table: Section, offset: int) -> bytes:
    start = table.offset + offset
    return bytes(image[start : image.index(0, start)])


def symbol_table(functions: dict[int, bytes]) -> bytes:
    """A count, an (address, offset of the name) pair for each function, and the names."""
    head = struct.pack("<I", len(functions))
    names_start = len(head) + ENTRY.size * len(functions)
    names = b""
    for address, name in sorted(functions.items()):
        head += ENTRY.pack(address, names_start + len(names))
        names += name + b"\0"
    return head + names


def finish(image: bytearray) -> bytearray:
    header = list(HEADER.unpack_from(image))
    sections = [
        Section(*SECTION.unpack_from(image, header[E_SHOFF] + i * SECTION.size))
        for i in range(header[E_SHNUM])
    ]
    named = {string_at(image, sections[header[E_SHSTRNDX]], s.name): s for s in sections}

    relocations = RELOCATION.iter_unpack(named[b".rela.dyn"].content(image))
    if any(info != R_X86_64_RELATIVE for (info,) in relocations):
        sys.exit("the image needs a kind of relocation that entry.asm does not apply")

    symbols, space = named[b".symtab"], named[b".symbols"]
    table = symbol_table(
        {
            address: string_at(image, sections[symbols.link], name)
            for name, info, index, address in SYMBOL.iter_unpack(symbols.content(image))
            if index == sections.index(named[b".text"]) and (info & 0xF == STT_FUNC or info >> 4)
        }
    )
    if len(table) > space.size:
        sys.exit(f"the symbols take {len(table)} bytes: enlarge .symbols in image.ld")
    image[space.offset : space.offset + len(table)] = table

    end = max(
        sum(SEGMENT.unpack_from(image, header[E_PHOFF] + i * SEGMENT.size))
        for i in range(header[E_PHNUM])
    )
    header[E_SHOFF] = header[E_SHNUM] = header[E_SHSTRNDX] = 0
    HEADER.pack_into(image, 0, *header)
    return image[:end]


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(finish(bytearray(Path(sys.argv[1]).read_bytes())))
