/* What both back ends do about an exit, once they have told what kind it is. */
#pragma once

#include "hv/emul/emulate.h"
#include "hv/vm/vm.h"

enum exit_action {
    EXIT_RESUME,           /* RIP is where the guest goes on */
    EXIT_SKIP_INSTRUCTION, /* the back end retires the instruction that exited */
};

enum exit_action exit_cpuid(struct vcpu *vcpu);
enum exit_action exit_read_msr(struct vcpu *vcpu);
enum exit_action exit_write_msr(struct vcpu *vcpu);
enum exit_action exit_halt(struct vcpu *vcpu);
enum exit_action exit_xsetbv(struct vcpu *vcpu);
enum exit_action exit_hypercall(struct vcpu *vcpu, unsigned privilege);

/* The guest can now take the event that it was asked to exit for. */
enum exit_action exit_window(struct vcpu *vcpu);

/* WBINVD and INVD. All of a guest's memory is coherent, and the caches are not its own to empty. */
enum exit_action exit_cache_flush(struct vcpu *vcpu);

/* These two are also for instructions that the platform lacks. */
enum exit_action exit_raise_gp(struct vcpu *vcpu);
enum exit_action exit_raise_ud(struct vcpu *vcpu);

enum exit_action exit_triple_fault(struct vcpu *vcpu);
enum exit_action exit_task_switch(struct vcpu *vcpu);

/* Records an exit for `trace`. `detail` is the vendor's word on it. */
void exit_trace(struct vcpu *vcpu, enum exit_reason reason, uint64_t rip, uint64_t detail);

/* access.c */

struct port_exit {
    uint16_t port;
    uint8_t size;
    bool write, string;
};

struct memory_exit {
    gpa_t address;
    bool write, fetch;
    bool walk; /* the CPU wanted an entry of the guest's page tables */
};

enum exit_action exit_port(struct vcpu *vcpu, struct port_exit access);
enum exit_action exit_memory(struct vcpu *vcpu, struct memory_exit access);

/* For a CPU that does not decode: checks that the instruction at RIP is the one that exited, and
 * gives its length and operand. If not, the guest is to resume. */
[[nodiscard]] bool exit_decode(struct vcpu *vcpu, const struct emulate_exit *exit,
                               struct emulate_result *result);
