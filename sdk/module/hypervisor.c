/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "hypervisor.h"

#include <asm/asm.h>
#include <asm/cpufeature.h>
#include <asm/processor.h>
#include <linux/cpuhotplug.h>
#include <linux/gfp.h>
#include <linux/io.h>
#include <linux/moduleparam.h>
#include <linux/percpu.h>
#include <linux/smp.h>

struct cpu_fields {
    u64 *page;
    bool in_vmcs;
    bool online; /* and so attached */
};

static DEFINE_PER_CPU(struct cpu_fields, cpu_fields);
static enum cpuhp_state hotplug_state;
static u32 offered;
static bool gone;

static atomic_long_t hypercalls;
module_param_cb(hypercalls, &param_ops_long, &hypercalls.counter, 0444);
MODULE_PARM_DESC(hypercalls, "Hypercalls made so far");

bool hypervisor_has(u32 features)
{
    return (offered & features) == features;
}

bool hypervisor_is_gone(void)
{
    return READ_ONCE(gone);
}

void hypervisor_set_gone(void)
{
    if (!xchg(&gone, true))
        pr_notice(KBUILD_MODNAME ": Transom is gone, so trackers report every page\n");
}

/* A #UD resumes after the instruction, and so leaves the call's number as its result. */
#define CALL(instruction, result, rbx, rcx)                                                        \
    asm volatile("1: " instruction "\n2:\n" _ASM_EXTABLE(1b, 2b)                                   \
                 : "+a"(result)                                                                    \
                 : "b"(rbx), "c"(rcx)                                                              \
                 : "memory")

static long call_with(u32 number, u64 rbx, u64 rcx)
{
    long result = number;

    if (hypervisor_is_gone())
        return TRANSOM_ERROR_UNKNOWN_CALL;
    atomic_long_inc(&hypercalls);
    if (cpu_feature_enabled(X86_FEATURE_VMMCALL))
        CALL("vmmcall", result, rbx, rcx);
    else
        CALL("vmcall", result, rbx, rcx);
    if (result != number)
        return result;
    hypervisor_set_gone();
    return TRANSOM_ERROR_UNKNOWN_CALL;
}

long hypervisor_call(u32 number)
{
    return call_with(number, 0, 0);
}

u64 hypervisor_read(unsigned int field)
{
    const struct cpu_fields *fields = this_cpu_ptr(&cpu_fields);
    u64 encoding = TRANSOM_FIELD_ENCODING(field), value = 0;
    bool done = false;

    if (hypervisor_is_gone())
        return 0;
    if (!fields->in_vmcs)
        return READ_ONCE(fields->page[field]);
    asm volatile("1: vmread %[encoding], %[value]; seta %[done]\n2:\n" _ASM_EXTABLE(1b, 2b)
                 : [value] "+r"(value), [done] "+q"(done)
                 : [encoding] "r"(encoding)
                 : "cc");
    if (!done)
        hypervisor_set_gone();
    return value;
}

void hypervisor_write(unsigned int field, u64 value)
{
    const struct cpu_fields *fields = this_cpu_ptr(&cpu_fields);
    u64 encoding = TRANSOM_FIELD_ENCODING(field);
    bool done = false;

    if (hypervisor_is_gone())
        return;
    if (!fields->in_vmcs) {
        WRITE_ONCE(fields->page[field], value);
        return;
    }
    asm volatile("1: vmwrite %[value], %[encoding]; seta %[done]\n2:\n" _ASM_EXTABLE(1b, 2b)
                 : [done] "+q"(done)
                 : [value] "r"(value), [encoding] "r"(encoding)
                 : "cc");
    if (!done)
        hypervisor_set_gone();
}

static void attach(struct cpu_fields *fields)
{
    long place;

    /* The kernel that started this one through kexec may have left its own attached. */
    hypervisor_call(TRANSOM_CALL_FIELDS_DETACH);
    place = call_with(TRANSOM_CALL_FIELDS_ATTACH, TRANSOM_ABI_VERSION, virt_to_phys(fields->page));
    fields->in_vmcs = place == TRANSOM_FIELDS_IN_VMCS;
    if (!fields->in_vmcs && place != TRANSOM_FIELDS_IN_PAGE)
        hypervisor_set_gone();
}

/* A worker, such as one that ends an address space, can run on a CPU that is coming or going. */
void hypervisor_begin(void)
{
    struct cpu_fields *fields = get_cpu_ptr(&cpu_fields);

    if (!fields->online)
        attach(fields);
}

void hypervisor_end(void)
{
    if (!this_cpu_ptr(&cpu_fields)->online)
        hypervisor_call(TRANSOM_CALL_FIELDS_DETACH);
    put_cpu_ptr(&cpu_fields);
}

static int on_cpu_online(unsigned int cpu)
{
    hypervisor_begin();
    per_cpu(cpu_fields, cpu).online = true;
    hypervisor_end();
    return 0;
}

static int on_cpu_offline(unsigned int cpu)
{
    hypervisor_begin();
    per_cpu(cpu_fields, cpu).online = false;
    hypervisor_end();
    return 0;
}

static void free_field_pages(void)
{
    unsigned int cpu;

    for_each_possible_cpu(cpu)
        free_page((unsigned long)per_cpu(cpu_fields, cpu).page);
}

static int alloc_field_pages(void)
{
    unsigned int cpu;

    for_each_possible_cpu(cpu) {
        per_cpu(cpu_fields, cpu).page = (u64 *)get_zeroed_page(GFP_KERNEL);
        if (!per_cpu(cpu_fields, cpu).page)
            return -ENOMEM;
    }
    return 0;
}

static bool find_transom(void)
{
    u32 last_leaf, signature[3], version, unused;

    if (!boot_cpu_has(X86_FEATURE_HYPERVISOR))
        return false;
    cpuid(TRANSOM_CPUID_SIGNATURE, &last_leaf, &signature[0], &signature[1], &signature[2]);
    if (memcmp(signature, TRANSOM_SIGNATURE, sizeof(signature)) != 0 ||
        last_leaf < TRANSOM_CPUID_VERSION)
        return false;
    cpuid(TRANSOM_CPUID_VERSION, &version, &offered, &unused, &unused);
    /* CPUID stays as it was when another hypervisor takes the VM over, so make a call too. */
    return version >> 16 == TRANSOM_ABI_MAJOR && hypervisor_has(TRANSOM_FEATURE_FIELDS) &&
           hypervisor_call(TRANSOM_CALL_VERSION) >> 16 == TRANSOM_ABI_MAJOR;
}

int hypervisor_init(void)
{
    int state;

    if (!find_transom())
        return -ENODEV;
    state = alloc_field_pages();
    if (state == 0)
        state =
            cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "transom:fields", on_cpu_online, on_cpu_offline);
    if (state < 0) {
        free_field_pages();
        return state;
    }
    hotplug_state = state;
    return 0;
}

static void detach_for_good(void *unused __always_unused)
{
    hypervisor_call(TRANSOM_CALL_FIELDS_DETACH);
}

void hypervisor_stop(void)
{
    on_each_cpu(detach_for_good, NULL, true);
    WRITE_ONCE(gone, true);
}

void hypervisor_exit(void)
{
    cpuhp_remove_state(hotplug_state);
    free_field_pages();
}
