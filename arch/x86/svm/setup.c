#include "arch/x86/instructions.h"
#include "arch/x86/percpu.h"
#include "arch/x86/svm/svm.h"
#include "arch/x86/virt/registers.h"
#include "arch/x86/virt/virt.h"
#include "hv/lib/string.h"

#define IOPM_SIZE  (3 * PAGE_SIZE)
#define MSRPM_SIZE (2 * PAGE_SIZE)

/* The MSR permission map has two bits for each MSR, in a part for each range. */
#define MSRPM_RANGE_MSRS 0x2000
#define MSRPM_RANGE_SIZE 0x800

struct svm_settings svm_settings;
struct svm_cpu svm_cpus[MAX_CPUS];

/* For the first two ranges, at 0 and 0xc0000000. */
static void allow_msr(uint32_t msr)
{
    uint8_t *range = svm_settings.msrpm + (msr >= MSRPM_RANGE_MSRS ? MSRPM_RANGE_SIZE : 0);

    range[msr % MSRPM_RANGE_MSRS / 4] &= ~(BITS(1, 0) << (msr % 4 * 2));
}

static uint8_t *intercept_everything(size_t size)
{
    return memset(virt_alloc(size), UINT8_MAX, size);
}

void svm_init(const struct host_config *config)
{
    struct cpuid_result svm = host_cpuid(CPUID_SVM, 0);
    uint32_t features = host_cpuid(CPUID_EXTENDED_FEATURES, 0).edx;

    virt_require(svm.edx & SVM_FEATURE_NESTED_PAGING, "nested paging");
    svm_settings.features = svm.edx;
    svm_settings.asids = svm.ebx;

    backend.name = "svm";
    backend.vcpu_size = sizeof(struct svm_vcpu);
    backend.stage2.format = STAGE2_NPT;
    backend.stage2.gigabyte_pages = config->gigabyte_pages && (features & CPUID_EXT_EDX_PAGE1GB);
    backend.vpid = config->vpid;
    backend.rdtscp = features & CPUID_EXT_EDX_RDTSCP;
    backend.invpcid = backend.xsaves = true;
    backend.load = svm_load;
    backend.evict = svm_evict;
    backend.run = svm_run;
    backend.read_registers = svm_read_registers;
    backend.write_registers = svm_write_registers;
    backend.skip = svm_skip;
    backend.blocking = svm_blocking;
    backend.read_cr4 = svm_read_cr4;

    registers_init((struct registers_options){.spec_ctrl = !(svm.edx & SVM_FEATURE_SPEC_CTRL)});
    svm_settings.iopm = intercept_everything(IOPM_SIZE);
    svm_settings.msrpm = intercept_everything(MSRPM_SIZE);
    virt_for_each_direct_msr(allow_msr);
}

void svm_start_cpu(void)
{
    struct svm_cpu *cpu = &svm_cpus[this_cpu_index()];

    if (rdmsr(MSR_VM_CR) & VM_CR_SVM_DISABLED) {
        virt_require(false, "SVM, which is switched off: enable it in the firmware's set-up");
        return;
    }
    wrmsr(MSR_EFER, rdmsr(MSR_EFER) | EFER_SVME);
    wrmsr(MSR_VM_HSAVE_PA, hpa_of(virt_alloc(PAGE_SIZE)).raw);
    cpu->host = virt_alloc(sizeof(*cpu->host));
    __asm__ volatile("vmsave %0" : : "a"(hpa_of(cpu->host).raw) : "memory");
    /* As if they had run out, so that the first entry flushes whatever ran before Transom. */
    cpu->asid_generation = 1;
    cpu->next_asid = svm_settings.asids;
}
