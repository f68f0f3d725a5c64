; The way of every CPU into long mode and onto its stack.

HOST_CS     equ 0x08                    ; as in descriptors.h
HOST_DS     equ 0x10
CR0_PE      equ 1 << 0
CR0_ET      equ 1 << 4
CR0_PG      equ 1 << 31
CR4_PAE     equ 1 << 5
MSR_EFER    equ 0xc0000080
EFER_LME    equ 1 << 8
EFER_NXE    equ 1 << 11

; Marked as accessed, since the CPU may not be able to write to them.
FLAT_CODE_32 equ 0x00cf9b000000ffff
FLAT_CODE_64 equ 0x00af9b000000ffff
FLAT_DATA    equ 0x00cf93000000ffff

extern smp_enter, smp_starting_stack

; smp.c copies this to a page below 1 MiB. It runs before paging is on, so that no page of the
; host's need be executable for it.
section .rodata
bits 16
%define LOW(label) ((label) - start_trampoline)

align 8
global start_trampoline
start_trampoline:
    jmp short .code
    align 4, db 0
.page_table: dd 0                       ; struct trampoline in smp.c
.target:     dd 0
             dw HOST_CS
.code:
    cli
    mov ax, cs
    mov ds, ax
    movzx esp, ax
    shl esp, 4
    add [LOW(.gdtr) + 2], esp
    add esp, LOW(.stack_top)
    mov esi, [LOW(.page_table)]
    o32 lgdt [LOW(.gdtr)]
    mov eax, CR0_PE | CR0_ET            ; also turns the caches on
    mov cr0, eax
    jmp dword far [LOW(.target)]

    align 8, db 0
.gdt:        dq 0, FLAT_CODE_32, FLAT_DATA
.gdtr:       dw $ - .gdt - 1
             dd LOW(.gdt)
    times 192 - LOW($) db 0             ; the size is in smp.c too
.stack_top:

section .text
bits 32

align 8
gdt: dq 0, FLAT_CODE_64, FLAT_DATA
.end:

global start_other_cpu:function
start_other_cpu:
    mov eax, HOST_DS
    mov ds, eax
    mov ss, eax
    call .here
.here:
    pop edi
    add edi, other_cpu_64 - .here
    mov ebx, EFER_NXE

; From flat 32-bit code with a stack, to the 64-bit code at EDI.
; ESI = the PML4, EBX = bits to set in EFER besides LME.
global start_long_mode:function
start_long_mode:
    call .here
.here:
    add dword [esp], gdt - .here
    push word gdt.end - gdt - 1
    lgdt [esp]
    add esp, 6
    mov eax, HOST_DS
    mov ds, eax
    mov es, eax
    mov ss, eax
    xor edx, edx
    mov fs, edx
    mov gs, edx

    mov eax, CR4_PAE
    mov cr4, eax
    mov cr3, esi
    mov ecx, MSR_EFER
    lea eax, [ebx + EFER_LME]
    wrmsr
    mov eax, CR0_PE | CR0_ET | CR0_PG
    mov cr0, eax
    push HOST_CS
    push edi
    retf

bits 64
default rel

other_cpu_64:
    mov rdi, [smp_starting_stack]
    lea rsi, [smp_enter]

; void stacks_switch(uint64_t top, void (*function)(void))
global stacks_switch:function
stacks_switch:
    mov rsp, rdi
    xor ebp, ebp                        ; ends every backtrace
    call rsi
    ud2
