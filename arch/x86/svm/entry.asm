; Enters a guest once. Nothing may interrupt between the two VMLOADs, where GS and TR are the
; guest's, so the global interrupt flag is clear.

%include "arch/x86/virt/guest.inc"

section .text

; void svm_run_guest(struct vcpu *vcpu, uint64_t *spec_ctrl, struct vmcb *host, struct vmcb *guest)
global svm_run_guest:function
svm_run_guest:
    host_frame
    mov rbx, rcx
    clgi
    ; The host's IF decides whether interrupts make the guest exit. VMRUN must not stand in the
    ; shadow of this STI, which some CPUs would hand on to the guest.
    sti
    use_guest_spec_ctrl
    mov rax, rbx
    vmload
    load_guest_registers
    vmrun
    store_guest_registers
    vmsave
    mov rax, [rsp + FRAME_EXTRA]
    vmload
    distrust_guest
    cli
    stgi
    leave_host_frame
    ret
