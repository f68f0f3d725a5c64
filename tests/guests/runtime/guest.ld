/* One segment at 1 MiB, which starts with the boot protocol's header. */
PHDRS {
    image PT_LOAD FLAGS(7);
    note PT_NOTE;
}

SECTIONS {
    . = 1M;
    image_start = .;
    .text : { *(.multiboot) *(.text .text.*) } :image
    .note : { *(.note.Xen) } :image :note
    .rodata : { *(.rodata .rodata.*) } :image
    .fixups : ALIGN(8) {
        trap_fixups_start = .;
        *(.fixups)
        trap_fixups_end = .;
    }
    /* Data on a page with code would make an emulator translate that code again and again. */
    .data : ALIGN(4K) { *(.data .data.*) }
    .bss : ALIGN(4K) { *(.bss .bss.*) *(COMMON) }
    image_end = .;
    /DISCARD/ : { *(.comment) *(.eh_frame) *(.note.GNU-stack) }
}
