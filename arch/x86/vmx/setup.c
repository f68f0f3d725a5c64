#include "arch/x86/apic.h"
#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "arch/x86/virt/registers.h"
#include "arch/x86/virt/virt.h"
#include "arch/x86/vmx/vmx.h"
#include "hv/lib/string.h"

_Static_assert(offsetof(struct vcpu, cpu.gpr) == 0, "guest.inc expects the registers first");

/* The MSR bitmap has a quarter each for reads and writes of the low and the high range. */
#define BITMAP_HIGH_RANGE 0x400
#define BITMAP_WRITES     0x800
#define BITMAP_MSRS       0x2000

#define APICV_SECONDARY                                                                            \
    (SECONDARY_VIRTUAL_X2APIC | SECONDARY_APIC_REGISTERS | SECONDARY_VIRTUAL_INTERRUPTS)

struct vmx_settings vmx_settings;

/* A capability MSR has the controls that must be 1 in its lower half, and those that may in its
 * upper half. */
static bool offers(uint32_t msr, uint32_t controls)
{
    return (rdmsr(msr) >> 32 & controls) == controls;
}

static uint32_t required(uint32_t msr, uint32_t controls, const char *name)
{
    virt_require(offers(msr, controls), name);
    return controls | (uint32_t)rdmsr(msr);
}

static bool use_if_offered(uint32_t control)
{
    bool offered = offers(MSR_VMX_SECONDARY, control);

    if (offered)
        vmx_settings.secondary |= control;
    return offered;
}

static void choose_required_controls(void)
{
    struct vmx_settings *settings = &vmx_settings;

    settings->pin =
        required(MSR_VMX_TRUE_PIN, PIN_INTERRUPT_EXITING | PIN_NMI_EXITING | PIN_VIRTUAL_NMIS,
                 "virtual NMIs");
    settings->primary = required(MSR_VMX_TRUE_PRIMARY, PRIMARY_MSR_BITMAPS, "MSR bitmaps") |
                        PRIMARY_TSC_OFFSETTING | PRIMARY_HLT_EXITING | PRIMARY_MWAIT_EXITING |
                        PRIMARY_RDPMC_EXITING | PRIMARY_IO_EXITING | PRIMARY_MONITOR_EXITING |
                        PRIMARY_SECONDARY;
    settings->secondary =
        required(MSR_VMX_SECONDARY, SECONDARY_EPT, "EPT") |
        required(MSR_VMX_SECONDARY, SECONDARY_UNRESTRICTED_GUEST, "unrestricted guests") |
        required(MSR_VMX_SECONDARY, SECONDARY_WBINVD_EXITING, "WBINVD exiting");
    settings->exit =
        required(MSR_VMX_TRUE_EXIT,
                 EXIT_CONTROL_LOAD_PAT | EXIT_CONTROL_SAVE_EFER | EXIT_CONTROL_LOAD_EFER,
                 "switching of PAT and EFER on exit") |
        EXIT_CONTROL_SAVE_DEBUG | EXIT_CONTROL_HOST_64_BIT | EXIT_CONTROL_ACKNOWLEDGE;
    settings->entry = required(MSR_VMX_TRUE_ENTRY, ENTRY_CONTROL_LOAD_PAT | ENTRY_CONTROL_LOAD_EFER,
                               "switching of PAT and EFER on entry") |
                      ENTRY_CONTROL_LOAD_DEBUG;
}

static void choose_optional_controls(const struct host_config *config)
{
    backend.rdtscp = use_if_offered(SECONDARY_RDTSCP);
    backend.invpcid = use_if_offered(SECONDARY_INVPCID);
    backend.xsaves = use_if_offered(SECONDARY_XSAVES);
    backend.vpid = config->vpid && use_if_offered(SECONDARY_VPID);
    use_if_offered(SECONDARY_ENCLS_EXITING);
    backend.vmcs_shadowing =
        config->vmcs_shadowing && offers(MSR_VMX_SECONDARY, SECONDARY_VMCS_SHADOWING);

    backend.apicv = config->apicv && offers(MSR_VMX_TRUE_PIN, PIN_POSTED_INTERRUPTS) &&
                    offers(MSR_VMX_TRUE_PRIMARY, PRIMARY_TPR_SHADOW) &&
                    offers(MSR_VMX_SECONDARY, APICV_SECONDARY);
    if (backend.apicv) {
        vmx_settings.pin |= PIN_POSTED_INTERRUPTS;
        vmx_settings.primary |= PRIMARY_TPR_SHADOW;
        vmx_settings.secondary |= SECONDARY_APIC_REGISTERS | SECONDARY_VIRTUAL_INTERRUPTS;
    } else {
        vmx_settings.primary |= PRIMARY_CR8_LOAD_EXITING | PRIMARY_CR8_STORE_EXITING;
    }
}

static void choose_paging(const struct host_config *config)
{
    uint64_t offered = rdmsr(MSR_VMX_EPT_VPID_CAP);

    virt_require(offered & EPT_CAP_FOUR_LEVELS, "four-level EPT");
    virt_require(offered & EPT_CAP_WRITE_BACK, "write-back EPT");
    virt_require(offered & EPT_CAP_2M_PAGES, "2 MiB pages in EPT");
    virt_require((offered & EPT_CAP_INVEPT) && (offered & EPT_CAP_INVEPT_SINGLE),
                 "single-context INVEPT");
    backend.stage2.format = STAGE2_EPT;
    backend.stage2.gigabyte_pages = config->gigabyte_pages && (offered & EPT_CAP_1G_PAGES);
    backend.stage2.logs_writes =
        config->pml && (offered & EPT_CAP_DIRTY_BITS) && use_if_offered(SECONDARY_PML);
}

static void allow_access(uint8_t *bitmap, uint32_t msr, bool write)
{
    unsigned quarter = (msr >= BITMAP_MSRS ? BITMAP_HIGH_RANGE : 0) + (write ? BITMAP_WRITES : 0);

    bitmap[quarter + msr % BITMAP_MSRS / 8] &= ~BIT(msr % 8);
}

static void allow_msr(uint32_t msr)
{
    allow_access(vmx_settings.msr_bitmap, msr, false);
    allow_access(vmx_settings.msr_bitmap, msr, true);
}

/* With APICv, the CPU serves these from the virtual-APIC page (SDM 3C, 30.5). */
static void allow_x2apic(uint8_t *bitmap)
{
    static const enum apic_register writes[] = {APIC_TPR, APIC_EOI, APIC_SELF_IPI};

    for (size_t i = 0; i < ARRAY_SIZE(writes); i++)
        allow_access(bitmap, X2APIC_MSR(writes[i]), true);
    allow_access(bitmap, X2APIC_MSR(APIC_ID), false);
    allow_access(bitmap, X2APIC_MSR(APIC_TPR), false);
    for (uint32_t msr = X2APIC_MSR(APIC_ISR); msr < X2APIC_MSR(APIC_ESR); msr++)
        allow_access(bitmap, msr, false);
}

static void make_msr_bitmaps(void)
{
    vmx_settings.msr_bitmap = virt_alloc(PAGE_SIZE);
    memset(vmx_settings.msr_bitmap, UINT8_MAX, PAGE_SIZE);
    virt_for_each_direct_msr(allow_msr);

    vmx_settings.x2apic_msr_bitmap = virt_alloc(PAGE_SIZE);
    memcpy(vmx_settings.x2apic_msr_bitmap, vmx_settings.msr_bitmap, PAGE_SIZE);
    allow_x2apic(vmx_settings.x2apic_msr_bitmap);
}

static void notify(unsigned cpu)
{
    apic_send_ipi(cpu, VECTOR_POSTED);
}

/* Each group of capability MSRs exists only if the one before says so. */
void vmx_init(const struct host_config *config)
{
    uint64_t basic = rdmsr(MSR_VMX_BASIC);

    if (!(basic & VMX_BASIC_TRUE_CONTROLS) || !offers(MSR_VMX_TRUE_PRIMARY, PRIMARY_SECONDARY)) {
        virt_require(false, "EPT");
        return;
    }
    choose_required_controls();
    if (virt_is_unfit())
        return;
    choose_optional_controls(config);
    choose_paging(config);
    vmx_settings.revision = field_get(basic, VMX_BASIC_REVISION);
    registers_init((struct registers_options){.system = true, .spec_ctrl = true});
    make_msr_bitmaps();
    vmx_ooh_init();

    backend.name = "vmx";
    backend.vcpu_size = sizeof(struct vmx_vcpu);
    backend.load = vmx_load;
    backend.evict = vmx_evict;
    backend.run = vmx_run;
    backend.read_registers = vmx_read_registers;
    backend.write_registers = vmx_write_registers;
    backend.skip = vmx_skip;
    backend.blocking = vmx_blocking;
    backend.read_cr4 = vmx_read_cr4;
    backend.notify = notify;
}

void vmx_start_cpu(void)
{
    uint64_t control = rdmsr(MSR_FEATURE_CONTROL);

    if (!(control & FEATURE_CONTROL_LOCKED)) {
        wrmsr(MSR_FEATURE_CONTROL, control | FEATURE_CONTROL_LOCKED | FEATURE_CONTROL_VMX);
    } else if (!(control & FEATURE_CONTROL_VMX)) {
        virt_require(false, "VMX, which is switched off: enable it in the firmware's set-up");
        return;
    }

    uint32_t *region = virt_alloc(PAGE_SIZE);

    *region = vmx_settings.revision;
    write_cr4(read_cr4() | CR4_VMXE);
    virt_require(vmxon(region), "a working VMXON");
}
