; Takes the boot CPU from protected mode, and the other CPUs from real mode, to long mode.

CR0_PE   equ 1 << 0
CR0_MP   equ 1 << 1
CR0_ET   equ 1 << 4
CR0_NE   equ 1 << 5
CR0_WP   equ 1 << 16
CR0_PG   equ 1 << 31
CR4_PAE  equ 1 << 5
MSR_EFER equ 0xc0000080
EFER_LME equ 1 << 8
EFER_NXE equ 1 << 11

PAGE_SIZE       equ 4096
LARGE_PAGE_SIZE equ 2 << 20
PTE_ALL_ACCESS  equ 7 ; present, writable, user
PTE_LARGE       equ 1 << 7

KERNEL_CODE   equ 0x08
KERNEL_DATA   equ 0x10
KERNEL_CODE32 equ 0x18

BOOT_STACK_SIZE equ 32 << 10

extern paging_root, smp_enter, smp_next_stack

section .text
bits 32
; Calls the C function EBP with the arguments EBX and ESI. The first GiB is mapped for it.
global start32
start32:
    cld
    mov dword [paging_root], boot_pdpt + PTE_ALL_ACCESS
    mov dword [boot_pdpt], boot_directory + PTE_ALL_ACCESS
    mov edi, boot_directory
    mov eax, PTE_ALL_ACCESS | PTE_LARGE
.map:
    mov [edi], eax
    add eax, LARGE_PAGE_SIZE
    add edi, 8
    cmp edi, boot_directory + PAGE_SIZE
    jb .map
    mov edi, boot_stack + BOOT_STACK_SIZE
    lgdt [boot_gdt_pointer]

; The same, with the stack in EDI.
enter_long_mode:
    mov eax, CR4_PAE
    mov cr4, eax
    mov eax, paging_root
    mov cr3, eax
    mov ecx, MSR_EFER
    mov eax, EFER_LME | EFER_NXE
    xor edx, edx
    wrmsr
    mov eax, CR0_PE | CR0_MP | CR0_ET | CR0_NE | CR0_WP | CR0_PG
    mov cr0, eax
    jmp KERNEL_CODE:start64

other_cpu32:
    mov eax, KERNEL_DATA
    mov ds, eax
    mov edi, [smp_next_stack]
    mov ebp, smp_enter
    jmp enter_long_mode

bits 64
start64:
    mov eax, KERNEL_DATA
    mov ds, eax
    mov es, eax
    mov ss, eax
    ; The upper halves of the registers are undefined after the switch.
    mov esp, edi
    mov edi, ebx
    mov esi, esi
    mov eax, ebp
    call rax
    ud2

; Copied to a page below 1 MiB. The state that INIT left goes to smp_enter(): CR0 and EDX.
bits 16
global smp_trampoline, smp_trampoline_end
smp_trampoline:
    mov ebx, cr0
    mov esi, edx
    o32 lgdt [cs:boot_gdt_pointer - smp_trampoline]
    mov eax, CR0_PE | CR0_ET
    mov cr0, eax
    jmp dword KERNEL_CODE32:other_cpu32
boot_gdt_pointer:
    dw boot_gdt.end - boot_gdt - 1
    dd boot_gdt
smp_trampoline_end:

section .data
align 8
boot_gdt:
    dq 0
    dq 0x00af9b000000ffff ; KERNEL_CODE
    dq 0x00cf93000000ffff ; KERNEL_DATA
    dq 0x00cf9b000000ffff ; KERNEL_CODE32
.end:

section .bss
alignb PAGE_SIZE
boot_pdpt:      resb PAGE_SIZE
boot_directory: resb PAGE_SIZE
boot_stack:     resb BOOT_STACK_SIZE
