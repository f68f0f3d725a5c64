; The Multiboot2 entry: from 32-bit protected mode, at any address, to boot_main().
; Until the image is relocated, EBP holds the address of this section.

MULTIBOOT2_MAGIC     equ 0xe85250d6
TAG_END              equ 0
TAG_MODULE_ALIGNMENT equ 6
TAG_RELOCATABLE      equ 10
PREFER_HIGH          equ 2

PAGE_SIZE            equ 0x1000
LARGE_PAGE_SIZE      equ 0x200000
ENTRIES              equ 512
DIRECTORIES          equ 4              ; the first 4 GiB: all that a loader can point to
PRESENT_WRITABLE     equ 0x3
LARGE                equ 0x80
RELOCATION_SIZE      equ 24
RELOCATION_ADDEND    equ 16

extern boot_main, fitness_check, start_long_mode, percpu_boot_stack, percpu_init_boot
extern image_start, image_relocations, image_relocations_end

section .multiboot2 progbits alloc exec nowrite align=8
header:
    dd MULTIBOOT2_MAGIC, 0, .end - header, -(MULTIBOOT2_MAGIC + .end - header) & 0xffffffff
    dd TAG_MODULE_ALIGNMENT, 8
    ; High, because low memory is what other kernels and old devices ask for.
    dd TAG_RELOCATABLE, 24, LARGE_PAGE_SIZE, 0xffffffff, PAGE_SIZE, PREFER_HIGH
    dd TAG_END, 8
.end:

section .bss
alignb PAGE_SIZE
early_pml4:        resb PAGE_SIZE
early_pdpt:        resb PAGE_SIZE
early_directories: resb PAGE_SIZE * DIRECTORIES
early_stack:       resb 256
.top:
loader_magic:      resd 1
loader_info:       resd 1

section .text
bits 32

; EAX = the loader's magic number, EBX = its information.
global boot_entry:function
boot_entry:
    cli
    cld
    lea esp, [ebx + 8]                  ; there is no stack: borrow the reserved field
    call .here
.here:
    pop ebp
    sub ebp, .here - $$
    lea esp, [ebp + early_stack.top - $$]
    mov [ebp + loader_magic - $$], eax
    mov [ebp + loader_info - $$], ebx
    call fitness_check

    lea edi, [ebp + early_directories - $$]
    mov eax, PRESENT_WRITABLE | LARGE
    mov edx, LARGE_PAGE_SIZE
    mov ecx, ENTRIES * DIRECTORIES
    call fill_entries
    lea edi, [ebp + early_pdpt - $$]
    lea eax, [edi + PAGE_SIZE + PRESENT_WRITABLE]
    mov edx, PAGE_SIZE
    mov ecx, DIRECTORIES
    call fill_entries
    lea esi, [ebp + early_pml4 - $$]
    lea eax, [esi + PAGE_SIZE + PRESENT_WRITABLE]
    mov [esi], eax

    xor ebx, ebx
    lea edi, [ebp + entry_64 - $$]
    call start_long_mode

; Writes ECX entries at EDI, from EAX on in steps of EDX.
fill_entries:
    mov [edi], eax
    add eax, edx
    add edi, 8
    loop fill_entries
    ret

bits 64
default rel

entry_64:
    lea rbx, [image_start]
    lea rsi, [image_relocations]
    lea rdi, [image_relocations_end]
.relocate:
    mov rdx, [rsi]
    mov rax, [rsi + RELOCATION_ADDEND]
    add rax, rbx
    mov [rbx + rdx], rax
    add rsi, RELOCATION_SIZE
    cmp rsi, rdi
    jb .relocate

    mov rsp, [percpu_boot_stack]
    xor ebp, ebp
    call percpu_init_boot
    mov edi, [loader_magic]
    mov esi, [loader_info]
    call boot_main
    ud2
