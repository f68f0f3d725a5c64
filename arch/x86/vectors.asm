; The IDT's entry points. The host has no user mode, so GS is always its own.

VECTOR_NMI      equ 2
FIRST_INTERRUPT equ 32
STUB_SIZE       equ 16
; #DF, #TS, #NP, #SS, #GP, #PF, #AC, #CP, #VC and #SX.
HAS_ERROR_CODE  equ 1 << 8 | 0x1f << 10 | 1 << 17 | 1 << 21 | 1 << 29 | 1 << 30
FRAME_RIP       equ (16 + 2) * 8        ; in exceptions.c's struct exception_frame

extern exception_report, interrupt_dispatch, interrupt_nmi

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

; Calls C and returns from the interrupt, once RDI has been pushed. The CPU aligned the stack and
; pushed five words, so nine more align it again.
%macro call_and_return 1
    push_all rax, rcx, rdx, rsi, r8, r9, r10, r11
    cld
    call %1
    pop_all rdi, rax, rcx, rdx, rsi, r8, r9, r10, r11
    iretq
%endmacro

section .text

align STUB_SIZE
global vector_stubs:function
vector_stubs:
%assign vector 0
%rep 256
%if vector >= FIRST_INTERRUPT
    push rdi
    mov edi, vector
    jmp near enter_interrupt
%elif vector == VECTOR_NMI
    push rdi
    jmp near enter_nmi
%else
%if !(HAS_ERROR_CODE >> vector & 1)
    push 0
%endif
    push vector
    jmp near enter_exception
%endif
    align STUB_SIZE, int3
%assign vector vector + 1
%endrep

global enter_interrupt:function
enter_interrupt:
    call_and_return interrupt_dispatch

global enter_nmi:function
enter_nmi:
    call_and_return interrupt_nmi

global enter_exception:function
enter_exception:
    push_all r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax
    mov rdi, rsp
    ; A frame as if the faulting instruction had been a call, for the backtrace to go through.
    mov rax, [rsp + FRAME_RIP]
    inc rax
    push_all rax, rbp
    mov rbp, rsp
    and rsp, -16
    cld
    call exception_report
    ud2
