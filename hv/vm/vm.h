/* A virtual machine. There is one for each [vm] section, for as long as Transom runs; its memory,
 * vCPUs and devices come and go.
 *
 * Each has a job (lifecycle.c), which alone starts, parks and destroys those parts. Others give it
 * orders and read `state`, and take no lock. */
#pragma once

#include "hv/config/config.h"
#include "hv/dev/board.h"
#include "hv/loader/loader.h"
#include "hv/mem/guest_ram.h"
#include "hv/ooh/meter.h"
#include "hv/vm/clock.h"
#include "hv/vm/vcpu.h"

enum vm_state {
    VM_STOPPED,
    VM_STARTING,
    VM_RUNNING,
    VM_PAUSED,
    VM_OFF,
    VM_CRASHED,
    VM_FAILED, /* could not start */
    VM_STATES,
};

extern const char *const vm_state_names[VM_STATES];

enum vm_order {
    ORDER_NONE,
    ORDER_START,
    ORDER_STOP,
    ORDER_PAUSE,
    ORDER_RESUME,
    ORDER_REBUILD,  /* save the vCPUs and devices, destroy them, and make them anew */
    ORDER_METER_ON, /* or, if it is on, take a reading */
    ORDER_METER_OFF,
};

/* How a guest has ended by itself. */
enum vm_ending {
    ENDING_NONE,
    ENDING_POWER_OFF,
    ENDING_EXIT,
    ENDING_REBOOT,
    ENDING_CRASH,
};

/* What the job does next. */
enum vm_phase {
    PHASE_EMPTY,
    PHASE_POPULATE,
    PHASE_UNWATCH,
    PHASE_WIPE,
    PHASE_LOAD,
    PHASE_RUN,
    PHASE_PARKED,
    PHASE_RELEASE,
};

#define VM_REASON_SIZE 160

struct vm {
    /* What exits use. These change only while the vCPUs are parked. */
    struct vcpu *vcpus[MAX_VCPUS];
    unsigned vcpu_count;
    struct stage2 *memory;
    struct vm_clock clock;
    struct cpu_model model;

    _Alignas(CACHE_LINE) _Atomic bool pic_output;
    _Alignas(CACHE_LINE) struct write_log write_log;
    _Alignas(CACHE_LINE) struct board board;
    struct board_host wiring;
    struct timer board_alarm; /* these two under the board's lock */
    bool in_line;             /* the guest's last byte was not a newline */

    /* These last as long as the VM. */
    const struct vm_config *config;
    const char *config_name;
    struct console_line *line;
    struct vcpu_stats *stats; /* one for each vCPU */
    struct account account;

    _Atomic enum vm_state state;
    _Atomic enum vm_order order;  /* stays set until it has been carried out or refused */
    char refusal[VM_REASON_SIZE]; /* why the last order was not carried out, or empty */

    /* Whoever sets `ending` first fills in the rest, before its vCPU parks. */
    _Atomic enum vm_ending ending;
    uint32_t exit_status;
    unsigned crashed_vcpu;
    char crash_reason[VM_REASON_SIZE];

    /* The job's own. */
    struct task job;
    enum vm_phase phase;
    enum vm_state outcome;     /* of the release */
    _Atomic unsigned unparked; /* vCPUs */
    unsigned node;
    struct guest_ram ram;
    uint64_t cursor; /* of PHASE_UNWATCH and PHASE_WIPE */
    struct meter meter;
    struct loader loader;
};

#define vm_for_each_vcpu(each, vm)                                                                 \
    for (struct vcpu *const *at_ = (vm)->vcpus, *(each);                                           \
         at_ < (vm)->vcpus + (vm)->vcpu_count && ((each) = *at_); at_++)

static inline uint64_t vcpu_tsc_offset(const struct vcpu *vcpu)
{
    return vcpu->vm->clock.offset + vcpu->msrs.tsc_adjust;
}

/* vm.c: the table of VMs, which does not change after boot. */

/* Makes the VMs of a configuration, and sets memory aside for those that start at boot, in the
 * file's order. They start when the scheduler does. */
void vms_create(const struct config *config);

unsigned vm_count(void);
struct vm *vm_at(unsigned index);
struct vm *vm_find(const char *name); /* or NULL */

/* Makes the new state known. After a guest's own ending, that may end a supervised run. */
void vm_set_state(struct vm *vm, enum vm_state state);

/* lifecycle.c */

void vm_init_job(struct vm *vm);

/* Does the first step of ORDER_START at once. Before the scheduler runs. */
void vm_autostart(struct vm *vm);

/* False while another order is outstanding. */
[[nodiscard]] bool vm_give_order(struct vm *vm, enum vm_order order);

/* From a vCPU of the VM, which executes no further instruction. */
void vm_end(struct vm *vm, enum vm_ending ending, uint32_t exit_status);
PRINTF(2, 3) void vm_crash(struct vcpu *vcpu, const char *format, ...);

void vm_vcpu_parked(struct vm *vm);

/* parts.c: the vCPUs, devices and clock together. For the job, while the vCPUs are parked. */

[[nodiscard]] enum status parts_power_on(struct vm *vm);
void parts_destroy(struct vm *vm);
void parts_unpark(struct vm *vm);
/* Once the last vCPU has parked. */
void parts_quiesce(struct vm *vm);
/* Changes nothing if it fails. */
[[nodiscard]] enum status parts_rebuild(struct vm *vm);

/* wiring.c */

/* Puts the devices in their state at power-on, and connects them to the VM. */
void wiring_init(struct vm *vm);
/* Ends the guest's unfinished line, so that the next boot's output does not join it. */
void wiring_end_line(struct vm *vm);

/* dump.c: logs the registers of a parked vCPU. */
void vcpu_dump(const struct vcpu *vcpu);
