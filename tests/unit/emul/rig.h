/* A vCPU for emulate(): real guest memory, one page of a device, and a port. */
#pragma once

#include "hv/emul/emulate.h"
#include "tests/unit/unit.h"

/* Guest-physical, and mapped one to one in long mode. */
#define CODE     0x1000ULL /* two pages */
#define DATA     0x4000ULL /* two pages */
#define TABLES   0x10000ULL
#define RAM_SIZE (4 * MIB)
#define DEVICE   0xfee00000ULL
#define UNMAPPED 0x40000000ULL /* only linear */
#define PORT     0x3f8

#define PTE_P  BIT(0)
#define PTE_W  BIT(1)
#define PTE_U  BIT(2)
#define PTE_A  BIT(5)
#define PTE_D  BIT(6)
#define PTE_PS BIT(7)
#define PTE_NX BIT(63)

enum rig_mode {
    REAL_MODE,
    PROTECTED_MODE, /* flat, 32-bit, without paging */
    LONG_MODE
};

struct rig {
    struct cpu_state cpu;
    struct emulate_bus bus;
    uint8_t device[PAGE_SIZE];
    uint8_t stream[PAGE_SIZE]; /* the bytes that go through the port, in either direction */
    size_t stream_at;
    unsigned reads, writes; /* of the device and the port */
    unsigned busy_after;    /* so many of those */
    uint64_t next_table;
};

extern struct rig rig;

void rig_init(enum rig_mode mode);

uint64_t rig_peek(uint64_t address, unsigned size);
void rig_poke(uint64_t address, unsigned size, uint64_t value);

/* In long mode. Returns the address of the last entry. */
uint64_t rig_map(uint64_t linear, uint64_t physical, uint64_t flags);

void rig_set_user_mode(void);

struct code {
    const char *bytes;
    size_t length;
};

#define BYTES(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define CODE_OF(literal) ((struct code)BYTES(literal))

/* Puts the code at CS:RIP, which has to be mapped one to one, and emulates it. */
struct emulate_result rig_emulate(struct code code, struct emulate_exit exit);

#define MMIO_READ ((struct emulate_exit){.cause = EMULATE_MMIO, .address = {DEVICE}})
#define MMIO_WRITE                                                                                 \
    ((struct emulate_exit){.cause = EMULATE_MMIO, .write = true, .address = {DEVICE}})

void assert_done(struct code code, struct emulate_exit exit);

/* These two also check that the registers, the device, the data and the tables are as before. */
void assert_refused(struct code code, struct emulate_exit exit);
void assert_fault(struct code code, struct emulate_exit exit, struct exception exception);
