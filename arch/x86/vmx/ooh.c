/* The two features that guests get to use: the page-modification log (SDM 3C, 29.3.6) and a shadow
 * VMCS (25.10). Their controls work only from the ordinary VMCS, so the shadow merely holds fields.
 */
#include "arch/x86/virt/virt.h"
#include "arch/x86/vmx/vmx.h"
#include "hv/lib/string.h"

#define PML_EMPTY (PML_ENTRIES - 1) /* the index counts down, and wraps to 0xffff */

static uint8_t *make_bitmap(unsigned fields)
{
    uint8_t *bitmap = memset(virt_alloc(PAGE_SIZE), UINT8_MAX, PAGE_SIZE);

    for (unsigned i = 0; i < fields; i++)
        bitmap[TRANSOM_FIELD_ENCODING(i) / 8] &= ~BIT(TRANSOM_FIELD_ENCODING(i) % 8);
    return bitmap;
}

void vmx_ooh_init(void)
{
    if (backend.stage2.logs_writes)
        backend.drain_log = vmx_drain_log;
    if (backend.vmcs_shadowing) {
        vmx_settings.vmread_bitmap = make_bitmap(TRANSOM_FIELDS);
        vmx_settings.vmwrite_bitmap = make_bitmap(TRANSOM_REQUEST_FIELDS);
        backend.read_fields = vmx_read_fields;
        backend.write_fields = vmx_write_fields;
    }
}

void vmx_drain_log(struct vcpu *vcpu)
{
    uint16_t first = vmread(VMCS_PML_INDEX) + 1;

    if (likely(first == PML_ENTRIES))
        return;
    write_log_see(vcpu, &vmx_of(vcpu)->pml[first], PML_ENTRIES - first);
    vmwrite(VMCS_PML_INDEX, PML_EMPTY);
}

/* The host reaches a shadow's fields only by making it current. */
static void enter_shadow(struct vmx_vcpu *vmx)
{
    ASSERT(vmptrld(vmx->shadow));
}

static void leave_shadow(struct vmx_vcpu *vmx)
{
    ASSERT(vmclear(vmx->shadow) && vmptrld(vmx->vmcs));
}

void vmx_read_fields(struct vcpu *vcpu)
{
    enter_shadow(vmx_of(vcpu));
    for (unsigned i = 0; i < TRANSOM_REQUEST_FIELDS; i++)
        vcpu->fields.values[i] = vmread(TRANSOM_FIELD_ENCODING(i));
    leave_shadow(vmx_of(vcpu));
}

void vmx_write_fields(struct vcpu *vcpu, unsigned first)
{
    enter_shadow(vmx_of(vcpu));
    for (unsigned i = first; i < TRANSOM_FIELDS; i++)
        vmwrite(TRANSOM_FIELD_ENCODING(i), vcpu->fields.values[i]);
    leave_shadow(vmx_of(vcpu));
}

void vmx_ooh_load(struct vcpu *vcpu)
{
    struct vmx_vcpu *vmx = vmx_of(vcpu);

    if (backend.stage2.logs_writes) {
        vmwrite(VMCS_PML_ADDRESS, hpa_of(vmx->pml).raw);
        vmwrite(VMCS_PML_INDEX, PML_EMPTY);
    }
    if (backend.vmcs_shadowing) {
        vmwrite(VMCS_VMREAD_BITMAP, hpa_of(vmx_settings.vmread_bitmap).raw);
        vmwrite(VMCS_VMWRITE_BITMAP, hpa_of(vmx_settings.vmwrite_bitmap).raw);
        vmx->shadow[0] = vmx_settings.revision | VMCS_IS_SHADOW;
        ASSERT(vmclear(vmx->shadow));
    }
    if (vcpu->fields.place == FIELDS_IN_VMCS)
        vmx_write_fields(vcpu, 0);
}

/* The log can hold something only when an INIT evicts the vCPU in the middle of its turn. */
void vmx_ooh_evict(struct vcpu *vcpu)
{
    if (backend.stage2.logs_writes)
        vmx_drain_log(vcpu);
    if (vcpu->fields.place == FIELDS_IN_VMCS)
        vmx_read_fields(vcpu);
}
