/* Finishes the instruction that caused an exit, where hardware cannot.
 *
 * Another vCPU can change the instruction after the exit, so what is fetched proves nothing. Each
 * cause therefore has its own list of allowed instructions, checked before any operand is touched
 * (FWinst; Ishiguro's thesis, chapter 3). Nothing here keeps state between calls. */
#pragma once

#include "hv/mem/stage2.h"
#include "hv/platform.h"
#include "hv/x86/cpu.h"

enum emulate_cause {
    /* An access to `address`, which is not RAM. */
    EMULATE_MMIO,
    /* INS or OUTS on `port`, of `size` bytes. */
    EMULATE_STRING_IO,
    /* The rest are for SVM without next-RIP or decode assists. These only check that the
     * instruction is the named one, and give its length. */
    EMULATE_SKIP_CPUID,
    EMULATE_SKIP_HLT,
    EMULATE_SKIP_RDMSR,
    EMULATE_SKIP_WRMSR,
    EMULATE_SKIP_VMMCALL,
    EMULATE_SKIP_XSETBV,
    EMULATE_SKIP_CACHE_FLUSH, /* INVD or WBINVD, which come to the same */
    EMULATE_SKIP_PAUSE,
    EMULATE_SKIP_RDTSC,
    /* MOV to `control_register`, and for CR0 also CLTS and LMSW: gives the length and the value
     * that the register is to have, and changes nothing. */
    EMULATE_CR_WRITE,
};

/* What the exit said. The instruction must agree with it. */
struct emulate_exit {
    enum emulate_cause cause;
    bool write; /* of MMIO or the port */
    gpa_t address;
    uint16_t port;
    uint8_t size;
    uint8_t control_register;
};

/* The vCPU's world. Accesses are of 1, 2, 4 or 8 bytes, and do not cross a page. */
struct emulate_bus {
    struct cpu_state *cpu;
    struct stage2 *memory;
    unsigned physical_address_bits;
    bool gigabyte_pages; /* whether the guest's CPUID offers them */
    uint32_t pkru;       /* valid when CR4.PKE is set */
    enum io_result (*mmio)(struct emulate_bus *bus, gpa_t address, unsigned size, bool write,
                           uint64_t *value);
    enum io_result (*port)(struct emulate_bus *bus, uint16_t port, unsigned size, bool write,
                           uint64_t *value);
};

enum emulate_outcome {
    EMULATE_DONE,    /* the caller moves RIP past `length` bytes */
    EMULATE_AGAIN,   /* RIP stays: a device was busy, or a REP has more to do */
    EMULATE_FAULT,   /* RIP stays, and the guest gets `exception` */
    EMULATE_REFUSED, /* not allowed for this cause, or not what the exit said; nothing changed */
};

struct emulate_result {
    enum emulate_outcome outcome;
    uint8_t length;
    bool iterated; /* with EMULATE_AGAIN: a REP has advanced, which owes a #DB when TF is set */
    struct exception exception;
    uint64_t value; /* for EMULATE_CR_WRITE */
};

/* Changes only the general registers and the arithmetic flags in `bus->cpu`. */
struct emulate_result emulate(struct emulate_bus *bus, const struct emulate_exit *exit);
