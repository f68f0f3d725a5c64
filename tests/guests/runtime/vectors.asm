; The entry points of the 256 vectors. Each builds a struct trap_frame for trap_dispatch().

STUB_SIZE equ 16
; #DF, #TS, #NP, #SS, #GP, #PF and #AC
HAS_ERROR_CODE equ 1 << 8 | 1 << 10 | 1 << 11 | 1 << 12 | 1 << 13 | 1 << 14 | 1 << 17

extern trap_dispatch

%macro push_all 1-*
%rep %0
    push %1
%rotate 1
%endrep
%endmacro

%macro pop_all 1-*
%rep %0
%rotate -1
    pop %1
%endrep
%endmacro

; C code keeps the other registers.
%define SAVED rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11

section .text
align STUB_SIZE
global trap_stubs
trap_stubs:
%assign vector 0
%rep 256
%if vector >= 32 || !(HAS_ERROR_CODE >> vector & 1)
    push 0
%endif
    push vector
    jmp save_and_dispatch
    align STUB_SIZE
%assign vector vector + 1
%endrep

save_and_dispatch:
    push_all SAVED
    cld
    mov rdi, rsp
    call trap_dispatch
    pop_all SAVED
    add rsp, 16 ; the vector and the error code
    iretq
