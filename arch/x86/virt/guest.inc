; What the entry and exit code of VMX and SVM share. A struct vcpu begins with its general
; registers, in the order of the instruction encoding.

default rel

extern mitigations_chosen, mitigations_spec_ctrl

; Bits of mitigations_chosen: hv/x86/speculation.h's enum mitigation.
FILL_RETURN_STACK equ 1 << 0
CLEAR_BUFFERS     equ 1 << 1
HOST_SPEC_CTRL    equ 1 << 2
IBRS_EVERY_EXIT   equ 1 << 3
IBPB_ON_EXIT      equ 1 << 4

MSR_SPEC_CTRL     equ 0x48
MSR_PRED_CMD      equ 0x49
PRED_CMD_IBPB     equ 1
HOST_DS           equ 0x10
RETURN_STACK_SIZE equ 32

GUEST_RAX equ 0 * 8
GUEST_RDI equ 7 * 8

; Applies a macro to each general register but RAX, RSP and RDI, with its offset.
%macro for_plain_registers 1
    %1 rcx, 1 * 8
    %1 rdx, 2 * 8
    %1 rbx, 3 * 8
    %1 rbp, 5 * 8
    %1 rsi, 6 * 8
    %assign n 8
    %rep 8
        %1 r%[n], n * 8
        %assign n n + 1
    %endrep
%endmacro

%macro load_register 2
    mov %1, [rdi + %2]
%endmacro

%macro store_register 2
    mov [rdi + %2], %1
%endmacro

; The stack between host_frame and leave_host_frame.
FRAME_VCPU      equ 0
FRAME_SPEC_CTRL equ 8  ; the address of the guest's value
FRAME_EXTRA     equ 16 ; the third argument
FRAME_SIZE      equ 64 ; up to the saved RBP

; Saves the host's registers and the first three arguments.
%macro host_frame 0
    push rbp
    mov rbp, rsp
    push rbx
    push r12
    push r13
    push r14
    push r15
    push rdx
    push rsi
    push rdi
%endmacro

%macro leave_host_frame 0
    add rsp, 3 * 8
    pop r15
    pop r14
    pop r13
    pop r12
    pop rbx
    pop rbp
%endmacro

; No return or indirect branch may come between this and the entry. Changes RAX, RCX and RDX.
%macro use_guest_spec_ctrl 0
    test byte [mitigations_chosen], HOST_SPEC_CTRL
    jz %%done
    mov rax, [rsp + FRAME_SPEC_CTRL]
    mov eax, [rax]
    cmp eax, [mitigations_spec_ctrl]
    je %%done
    mov ecx, MSR_SPEC_CTRL
    xor edx, edx
    wrmsr
%%done:
%endmacro

; Loads all but RAX and RSP from the vCPU in RDI, and then clears the buffers that all the host's
; loads and stores have passed through.
%macro load_guest_registers 0
    for_plain_registers load_register
    mov rdi, [rdi + GUEST_RDI]
    test byte [mitigations_chosen], CLEAR_BUFFERS
    jz %%done
    verw [data_selector]
%%done:
%endmacro

; Stores all but RAX and RSP. Leaves the vCPU in RDI, and the frame in RBP for backtraces.
%macro store_guest_registers 0
    push rdi
    mov rdi, [rsp + 8 + FRAME_VCPU]
    for_plain_registers store_register
    pop qword [rdi + GUEST_RDI]
    lea rbp, [rsp + FRAME_SIZE]
%endmacro

; Leaves nothing that the guest chose in the registers or the predictors. It comes before the first
; return or indirect branch, and keeps RDI and RBP.
%macro distrust_guest 0
    mov eax, [mitigations_chosen]
    test eax, eax
    jz %%done
    mov ebx, eax
    %assign n 8
    %rep 8
        xor r%[n]d, r%[n]d
        %assign n n + 1
    %endrep
    mov rsi, [rsp + FRAME_SPEC_CTRL]
    xor ecx, ecx
    xor edx, edx

    test bl, FILL_RETURN_STACK
    jz %%return_stack_done
    %rep RETURN_STACK_SIZE
        call $ + 6
        int3
    %endrep
    add rsp, RETURN_STACK_SIZE * 8
    lfence
%%return_stack_done:

    test bl, HOST_SPEC_CTRL
    jz %%spec_ctrl_done
    mov ecx, MSR_SPEC_CTRL
    rdmsr
    mov [rsi], eax
    test bl, IBRS_EVERY_EXIT
    jnz %%write_spec_ctrl
    cmp eax, [mitigations_spec_ctrl]
    je %%spec_ctrl_done
%%write_spec_ctrl:
    mov eax, [mitigations_spec_ctrl]
    wrmsr
%%spec_ctrl_done:

    test bl, IBPB_ON_EXIT
    jz %%done
    mov ecx, MSR_PRED_CMD
    mov eax, PRED_CMD_IBPB
    wrmsr
%%done:
%endmacro

section .rodata

; VERW clears the buffers only with a writable data segment, named in memory.
align 2
data_selector: dw HOST_DS
