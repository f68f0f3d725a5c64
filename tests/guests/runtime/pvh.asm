; The PVH note and entry point.

XEN_ELFNOTE_PHYS32_ENTRY equ 18

extern start32, boot_from_pvh

section .note.Xen note alloc align=4
    dd 4, 8, XEN_ELFNOTE_PHYS32_ENTRY ; the sizes of the name and of the value; the type
    db "Xen", 0
    dq pvh_entry

section .text
bits 32
global pvh_entry
pvh_entry:
    mov ebp, boot_from_pvh
    jmp start32
