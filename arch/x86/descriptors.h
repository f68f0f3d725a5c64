/* The host's GDT and TSS, of which each CPU has its own, and the IDT that all share. */
#pragma once

#include "arch/x86/stacks.h"

/* SS holds HOST_DS or is null. DS, ES, FS, GS and LDTR may be null. */
#define HOST_CS        0x08
#define HOST_DS        0x10
#define HOST_TSS       0x18
#define HOST_TSS_LIMIT 0x67 /* as a VM exit leaves it, so that nothing need reload TR */

struct PACKED host_tss {
    uint32_t reserved;
    uint64_t rsp[3];
    uint64_t ist[8]; /* the first is reserved */
    uint8_t reserved_2[10];
    uint16_t io_map_base;
};

/* Aligned so that the TSS crosses no page boundary. */
struct descriptors {
    _Alignas(128) struct host_tss tss;
    uint64_t gdt[HOST_TSS / 8 + 2];
};

/* Once, before any descriptors_load(). */
void descriptors_build_idt(void);

/* Fills in `own`, and loads it and the IDT on this CPU. It leaves FS and GS alone. */
void descriptors_load(struct descriptors *own, const struct stacks *stacks);

/* For this CPU. */
uint64_t descriptors_gdt_base(void);
uint64_t descriptors_idt_base(void);
uint64_t descriptors_tss_base(void);
