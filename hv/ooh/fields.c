#include "hv/ooh/fields.h"

#include "guest-abi/transom/abi.h"
#include "hv/vm/vm.h"

#define VERSION_MAJOR BITS(31, 16)

static const struct state_field table[] = {
    STATE_INTEGER(struct fields, place),
    STATE_INTEGER(struct fields, page),
    STATE_INTEGERS(struct fields, values),
};

const struct state_table fields_state = STATE_TABLE("fields", table);

static void store(struct vcpu *vcpu, unsigned first)
{
    const struct fields *fields = &vcpu->fields;

    if (fields->place == FIELDS_IN_VMCS)
        backend.write_fields(vcpu, first);
    else if (fields->place == FIELDS_IN_PAGE)
        guest_write_unlogged(vcpu->vm->memory, gpa(fields->page + first * sizeof(uint64_t)),
                             &fields->values[first], (TRANSOM_FIELDS - first) * sizeof(uint64_t));
}

void fields_publish(struct vcpu *vcpu)
{
    store(vcpu, TRANSOM_FIRST_STATUS);
}

bool fields_fetch(struct vcpu *vcpu)
{
    struct fields *fields = &vcpu->fields;

    if (fields->place == FIELDS_IN_PAGE)
        return guest_read(vcpu->vm->memory, gpa(fields->page), fields->values,
                          TRANSOM_REQUEST_FIELDS * sizeof(uint64_t)) == STATUS_OK;
    if (fields->place == FIELDS_IN_VMCS)
        backend.read_fields(vcpu);
    return fields->place == FIELDS_IN_VMCS;
}

int64_t fields_attach(struct vcpu *vcpu)
{
    uint32_t version = vcpu->cpu.gpr[RBX];
    uint64_t page = vcpu->cpu.gpr[RCX];

    if (field_get(version, VERSION_MAJOR) != TRANSOM_ABI_MAJOR || version > TRANSOM_ABI_VERSION)
        return TRANSOM_ERROR_VERSION;
    if (!is_aligned(page, PAGE_SIZE) || !stage2_is_ram(vcpu->vm->memory, gpa(page)))
        return TRANSOM_ERROR_BAD_ADDRESS;
    vcpu->fields = (struct fields){
        .place = backend.vmcs_shadowing ? FIELDS_IN_VMCS : FIELDS_IN_PAGE,
        .page = page,
    };
    store(vcpu, 0);
    vcpu_mark_stale(vcpu, STALE_MSRS);
    return backend.vmcs_shadowing ? TRANSOM_FIELDS_IN_VMCS : TRANSOM_FIELDS_IN_PAGE;
}

int64_t fields_detach(struct vcpu *vcpu)
{
    /* Reading a shadow VMCS also makes the CPU let go of it. */
    if (!fields_fetch(vcpu))
        return TRANSOM_ERROR_INVALID;
    vcpu->fields = (struct fields){0};
    vcpu_mark_stale(vcpu, STALE_MSRS);
    return 0;
}
