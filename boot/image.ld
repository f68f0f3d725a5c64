/* The image is linked at 0, so that an address in the ELF file is an offset into the running image. */

ENTRY(boot_entry)

PHDRS
{
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
}

SECTIONS
{
    . = 0;
    .text : {
        image_start = .;
        KEEP(*(.multiboot2))
        *(.text .text.*)
    } :text

    /* The entry code relocates these before paging makes them read-only. */
    .rodata : ALIGN(4K) {
        image_rodata = .;
        *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got)
    } :rodata
    .rela.dyn : ALIGN(8) {
        image_relocations = .;
        *(.rela.*)
        image_relocations_end = .;
    }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .gnu.hash : { *(.gnu.hash) }
    .dynamic : { *(.dynamic) }

    /* finish_image.py fills this in. */
    .symbols : ALIGN(8) {
        image_symbols = .;
        LONG(0)
        . += 64K - 4;
        image_symbols_end = .;
    }

    .data : ALIGN(4K) {
        image_data = .;
        *(.data .data.*)
    } :data
    .bss : {
        *(.bss .bss.* COMMON)
        . = ALIGN(4K);
        image_end = .;
    }

    /DISCARD/ : { *(.eh_frame .note.* .comment .interp) }
}
