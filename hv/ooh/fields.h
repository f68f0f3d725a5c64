/* A vCPU's fields (guest-abi/transom/fields.h), in a shadow VMCS or in a page of the guest's. Only
 * the vCPU itself calls. */
#pragma once

#include "guest-abi/transom/fields.h"
#include "hv/lib/state.h"

struct vcpu;

enum fields_place {
    FIELDS_DETACHED,
    FIELDS_IN_PAGE,
    FIELDS_IN_VMCS,
};

struct fields {
    uint8_t place; /* enum fields_place */
    uint64_t page;
    /* The requests are our copy, as of fields_fetch() or of the vCPU's eviction. */
    uint64_t values[TRANSOM_FIELDS];
};

extern const struct state_table fields_state;

/* The hypercalls. */
int64_t fields_attach(struct vcpu *vcpu);
int64_t fields_detach(struct vcpu *vcpu);

/* False if the vCPU has none. */
[[nodiscard]] bool fields_fetch(struct vcpu *vcpu);
/* After fields_fetch(), and before the guest has run again. */
void fields_publish(struct vcpu *vcpu);
