/* The real VMs, devices, loader and scheduler, over the fake host and back end. One thread plays
 * all CPUs, and time passes only in rig_advance(). The heap is Linux's, so that ASan watches it. */
#pragma once

#include "tests/unit/fake/backend.h"
#include "tests/unit/fake/host.h"
#include "tests/unit/unit.h"

#define RIG_RAM          (256 * MIB)
#define RIG_VM_MEMORY    (2 * MIB)
#define RIG_KERNEL       MIB /* where it is loaded and entered, in 32-bit mode without paging */
#define RIG_ADDRESS_BITS 46
#define RIG_NOTHING      (-1)

struct rig {
    struct config config;
    char log[16 * KIB]; /* kept terminated */

    /* What the console has been asked. */
    int power_off_status; /* or RIG_NOTHING */
    unsigned shell_openings;
    char serial[256]; /* from all VMs; kept terminated */

    uint64_t heap_bytes;
    int allocations_left; /* until one fails, or RIG_NOTHING */
};

extern struct rig rig;

/* A host of two Intel CPUs that have every CPUID bit. Tearing down stops the VMs, and fails if
 * they have not given everything back. */
int rig_set_up(void **);
int rig_set_up_with_apicv(void **);
int rig_tear_down(void **);

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)
#define RIG_TEST_APICV(name)                                                                       \
    ((struct CMUnitTest){#name "_with_apicv", name, rig_set_up_with_apicv, rig_tear_down, NULL})
#define RIG_TEST_BOTH(name) RIG_TEST(name), RIG_TEST_APICV(name)

/* Before the VMs boot. They are named vm0, vm1 and so on. */
void rig_make_amd(void);
struct vm_config *rig_add_vm(unsigned vcpus);
void rig_boot(void);

/* Adds a VM, and boots. Its first vCPU is as the loader leaves it; the others await a SIPI. */
struct vm *rig_boot_vm(unsigned vcpus);

/* The same, and then all its vCPUs run with interrupts on and APICs enabled, in xAPIC mode. */
struct vm *rig_boot_smp(unsigned vcpus);

/* One turn on each CPU. */
void rig_round(void);

/* Until all tasks sleep or spin. Every function below ends with this. */
void rig_settle(void);

void rig_advance(uint64_t ticks);

/* Gives the refusal, which is empty if the order was carried out. */
const char *rig_order(struct vm *vm, enum vm_order order);

void rig_step(struct fake_step step);

/* What a running vCPU can do. False means that the instruction did not retire. */
bool guest_exit(struct vcpu *vcpu, enum exit_reason reason,
                enum exit_action (*handler)(struct vcpu *vcpu));
struct cpuid_result guest_cpuid(struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf);
bool guest_xsetbv(struct vcpu *vcpu, uint32_t index, uint64_t value);
void guest_out(struct vcpu *vcpu, uint16_t port, unsigned size, uint32_t value);
uint32_t guest_in(struct vcpu *vcpu, uint16_t port, unsigned size);
void guest_halt(struct vcpu *vcpu);
void guest_set_if(struct vcpu *vcpu, bool enabled);
void guest_iret(struct vcpu *vcpu);
uint64_t guest_tsc(struct vcpu *vcpu);

/* False means #GP, which they take off the list of events. */
bool guest_try_rdmsr(struct vcpu *vcpu, uint32_t index, uint64_t *value);
bool guest_try_wrmsr(struct vcpu *vcpu, uint32_t index, uint64_t value);
uint64_t guest_rdmsr(struct vcpu *vcpu, uint32_t index);
void guest_wrmsr(struct vcpu *vcpu, uint32_t index, uint64_t value);

/* A MOV of four bytes, through the instruction emulator. */
uint32_t guest_load(struct vcpu *vcpu, uint32_t address);
void guest_store(struct vcpu *vcpu, uint32_t address, uint32_t value);

/* These go by the APIC's mode. */
uint32_t apic_read(struct vcpu *vcpu, unsigned offset);
void apic_write(struct vcpu *vcpu, unsigned offset, uint32_t value);
void apic_send(struct vcpu *vcpu, uint32_t destination, uint32_t command);
void apic_enter_x2apic(struct vcpu *vcpu);

void ioapic_route(struct vcpu *vcpu, unsigned pin, uint32_t entry);

/* Empties the list of events, and gives it as "VCPU:VECTOR ..." in hexadecimal, by vCPU and then
 * by age. The text lasts until the next call. */
const char *rig_events(void);

#define assert_events(expected) assert_string_equal(rig_events(), expected)

#define ICR_MODE(mode)           field_make(mode, APIC_DELIVERY_MODE)
#define ICR_SHORTHAND(shorthand) field_make(shorthand, APIC_ICR_SHORTHAND)
#define TIMER_MODE(mode)         field_make(mode, APIC_LVT_TIMER_MODE)
