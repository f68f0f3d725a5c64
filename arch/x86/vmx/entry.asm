; The loop that enters a guest and takes its exits. The host's registers are saved once for all its
; rounds.

%include "arch/x86/virt/guest.inc"

extern vmx_handle_exit

VMCS_HOST_RSP equ 0x6c14

%macro enter_guest 1
    use_guest_spec_ctrl
    mov rdi, [rsp + FRAME_VCPU]
    mov rax, [rdi + GUEST_RAX]
    load_guest_registers
    %1
    jmp vmx_entry_refused
%endmacro

section .text

; bool vmx_run_guest(struct vcpu *vcpu, uint64_t *spec_ctrl, bool launched)
global vmx_run_guest:function
vmx_run_guest:
    host_frame
    mov eax, VMCS_HOST_RSP
    vmwrite rax, rsp
    test dl, dl
    jnz vmx_resume
    enter_guest vmlaunch

align 16
global vmx_exit:function
vmx_exit:
    store_guest_registers
    mov [rdi + GUEST_RAX], rax
    distrust_guest
    call vmx_handle_exit
    test al, al
    jz vmx_leave
vmx_resume:
    enter_guest vmresume

vmx_leave:
    mov eax, 1
    leave_host_frame
    ret

; The guest has not run, but its IA32_SPEC_CTRL may be in place.
vmx_entry_refused:
    distrust_guest
    xor eax, eax
    leave_host_frame
    ret
