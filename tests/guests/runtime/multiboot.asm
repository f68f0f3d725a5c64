; The Multiboot 1 header and entry point.

HEADER_MAGIC       equ 0x1badb002
PAGE_ALIGN_MODULES equ 1 << 0
WANT_MEMORY_MAP    equ 1 << 1
FLAGS              equ PAGE_ALIGN_MODULES | WANT_MEMORY_MAP

extern start32, boot_from_multiboot

section .multiboot align=4
    dd HEADER_MAGIC, FLAGS, -(HEADER_MAGIC + FLAGS)

section .text
bits 32
global multiboot_entry
multiboot_entry:
    mov ebp, boot_from_multiboot
    mov esi, eax
    jmp start32
