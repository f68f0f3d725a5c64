/* The back end for AMD's SVM, in files that match those of ../vmx. */
#pragma once

#include "arch/x86/svm/vmcb.h"
#include "hv/config/config.h"
#include "hv/lib/limits.h"
#include "hv/vm/vcpu.h"

/* Both tell virt_require() what is missing. */
void svm_init(const struct host_config *config);
void svm_start_cpu(void);

/* The rest is private to this folder. */

/* SVM does not keep track of whether the guest blocks NMIs. */
enum nmi_mask {
    NMI_UNMASKED,
    NMI_MASKED,        /* IRET is intercepted */
    NMI_MASKED_AT_IRET /* until RIP leaves `iret_rip` */
};

struct svm_vcpu {
    struct vcpu vcpu;
    uint64_t asid_generation; /* 0 if it has no ASID */
    enum nmi_mask nmi_mask;
    uint64_t iret_rip;
    bool stepping;    /* we have set TF, to see that IRET end */
    uint64_t own_dr6; /* the guest's, meanwhile */
    bool offering;    /* V_IRQ holds a real interrupt, not a request for the window */
    bool shadow_renewed;
    struct timer retry;
    struct vmcb vmcb;
};

static inline struct svm_vcpu *svm_of(struct vcpu *vcpu)
{
    return container_of(vcpu, struct svm_vcpu, vcpu);
}

static inline struct vmcb *vmcb_of(struct vcpu *vcpu)
{
    return &svm_of(vcpu)->vmcb;
}

/* Machine checks are the host's, and shut the CPU down if this is clear. The guest sees it set. */
#define SVM_FORCED_CR4 CR4_MCE

/* Constant after svm_init(). */
struct svm_settings {
    uint32_t features;
    uint32_t asids; /* with the host's, which is 0 */
    uint8_t *iopm, *msrpm;
};

extern struct svm_settings svm_settings;

/* Each CPU's own. A flush is a new ASID; when they run out, all are flushed and handed out anew. */
struct svm_cpu {
    _Alignas(CACHE_LINE) struct vmcb *host; /* what VMSAVE stored */
    uint64_t asid_generation;
    uint32_t next_asid;
};

extern struct svm_cpu svm_cpus[MAX_CPUS];

/* state.c */
void svm_load(struct vcpu *vcpu);
void svm_evict(struct vcpu *vcpu);
void svm_refresh(struct vcpu *vcpu); /* acts on `stale` */
void svm_read_registers(struct vcpu *vcpu);
void svm_write_registers(struct vcpu *vcpu);
uint64_t svm_read_cr4(struct vcpu *vcpu);

/* run.c */
void svm_run(struct vcpu *vcpu);
void svm_skip(struct vcpu *vcpu, unsigned length);
unsigned svm_blocking(struct vcpu *vcpu);

/* entry.asm: one entry and exit. RAX and RSP are in the VMCB. */
void svm_run_guest(struct vcpu *vcpu, uint64_t *spec_ctrl, struct vmcb *host, struct vmcb *guest);

/* exits.c */
void svm_intercept_all_handled(struct vmcb *vmcb);
void svm_handle_exit(struct vcpu *vcpu);
