; Acts that need 32-bit protected mode.

CR0_AM    equ 1 << 18
CR0_PG    equ 1 << 31
EFLAGS_AC equ 1 << 18
MSR_EFER  equ 0xc0000080
VECTOR_AC equ 17

KERNEL_CODE equ 0x08
KERNEL_DATA equ 0x10
USER_CODE   equ 0x1b
USER_DATA   equ 0x23
FIRST_TASK  equ 0x28
SECOND_TASK equ 0x30

INTERRUPT_GATE equ 0x8e00
TSS_SIZE       equ 104

section .text
bits 64
global endless_ac, task_switch
endless_ac:
    mov ebx, endless_ac32
    jmp leave_long_mode

task_switch:
    mov ebx, task_switch32

; Goes on at EBX, without paging.
leave_long_mode:
    lgdt [gdt_pointer]
    lidt [idt_pointer]
    push KERNEL_CODE
    push .compatibility_mode
    retfq
bits 32
.compatibility_mode:
    mov eax, cr0
    and eax, ~CR0_PG
    mov cr0, eax
    mov ecx, MSR_EFER
    xor eax, eax
    xor edx, edx
    wrmsr
    jmp ebx

; The handler runs in ring 3 too, so delivering #AC pushes to the same misaligned stack and raises
; #AC again. No instruction ever ends, and so no interrupt comes in (CVE-2015-5307).
endless_ac32:
    mov eax, .misalign
    mov [idt + 8 * VECTOR_AC], ax
    mov word [idt + 8 * VECTOR_AC + 2], USER_CODE
    mov ax, INTERRUPT_GATE
    mov [idt + 8 * VECTOR_AC + 4], eax
    mov eax, cr0
    or eax, CR0_AM
    mov cr0, eax
    lea eax, [esp - 1]
    push USER_DATA
    push eax
    push EFLAGS_AC
    push USER_CODE
    push .misalign
    iretd
.misalign:
    mov [esp], eax
    jmp .misalign

task_switch32:
    mov ax, FIRST_TASK
    ltr ax
    jmp SECOND_TASK:0

section .data
align 8
gdt:
    dq 0
    dq 0x00cf9b000000ffff ; KERNEL_CODE
    dq 0x00cf93000000ffff ; KERNEL_DATA
    dq 0x00cffb000000ffff ; USER_CODE
    dq 0x00cff3000000ffff ; USER_DATA
    ; The two tasks' segments are at address 0. The switch must end the VM before they matter.
    times 2 dq 0x0000890000000000 + TSS_SIZE - 1
.end:
gdt_pointer:
    dw gdt.end - gdt - 1
    dq gdt
idt_pointer:
    dw 8 * (VECTOR_AC + 1) - 1
    dq idt

section .bss
alignb 8
idt: resq VECTOR_AC + 1
