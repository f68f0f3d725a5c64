/* The back end for Intel's VMX: setup.c reads the CPU's capabilities, state.c moves a vCPU into and
 * out of its VMCS, run.c prepares an entry, and exits.c takes the exits. */
#pragma once

#include "arch/x86/vmx/vmcs.h"
#include "hv/config/config.h"
#include "hv/vm/vcpu.h"

/* Both tell virt_require() what is missing. */
void vmx_init(const struct host_config *config);
void vmx_start_cpu(void);

/* The rest is private to this folder. */

struct vmx_vcpu {
    struct vcpu vcpu;
    bool launched;
    uint8_t windows; /* those that the controls are set for */
    _Alignas(PAGE_SIZE) uint32_t vmcs[PAGE_SIZE / sizeof(uint32_t)];
    uint32_t shadow[PAGE_SIZE / sizeof(uint32_t)];
    uint64_t pml[PML_ENTRIES];
};

static inline struct vmx_vcpu *vmx_of(struct vcpu *vcpu)
{
    return container_of(vcpu, struct vmx_vcpu, vcpu);
}

/* The same for every vCPU, and constant after vmx_init(). */
struct vmx_settings {
    uint32_t revision;
    uint32_t pin, primary, secondary, exit, entry;
    uint8_t *msr_bitmap, *x2apic_msr_bitmap;
    uint8_t *vmread_bitmap, *vmwrite_bitmap;
};

extern struct vmx_settings vmx_settings;

/* The bits of CR0 that the guest sees in the read shadow only. An entry does not load CD and NW, so
 * a guest that set them would turn the host's caches off. */
#define VMX_HOST_OWNED_CR0 (CR0_NE | CR0_CD | CR0_NW)

/* state.c */
void vmx_load(struct vcpu *vcpu);
void vmx_evict(struct vcpu *vcpu);
void vmx_refresh(struct vcpu *vcpu); /* acts on `stale` */
void vmx_read_registers(struct vcpu *vcpu);
void vmx_write_registers(struct vcpu *vcpu);
uint64_t vmx_read_cr4(struct vcpu *vcpu);

/* run.c */
void vmx_run(struct vcpu *vcpu);
void vmx_skip(struct vcpu *vcpu, unsigned length);
unsigned vmx_blocking(struct vcpu *vcpu);

/* ooh.c. The vCPU's VMCS is current. */
void vmx_ooh_init(void);
void vmx_ooh_load(struct vcpu *vcpu);
void vmx_ooh_evict(struct vcpu *vcpu);
void vmx_drain_log(struct vcpu *vcpu);
void vmx_read_fields(struct vcpu *vcpu);
void vmx_write_fields(struct vcpu *vcpu, unsigned first);

/* entry.asm. Returns when vmx_handle_exit() has given false, or false if an entry is refused. */
[[nodiscard]] bool vmx_run_guest(struct vcpu *vcpu, uint64_t *spec_ctrl, bool launched);
void vmx_exit(void);

/* exits.c. Returns whether to enter again at once. */
bool vmx_handle_exit(struct vcpu *vcpu);
