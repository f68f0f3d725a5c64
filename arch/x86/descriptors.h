/* The host's GDT and TSS, of which each CPU has its own, and the IDT that all share. */
#pragma once

#include "hv/lib/base.h"

/* SS holds HOST_DS or is null. DS, ES, FS, GS and LDTR may be null. */
#define HOST_CS        0x08
#define HOST_DS        0x10
#define HOST_TSS       0x18
#define HOST_TSS_LIMIT 0x67 /* as a VM exit leaves it, so that nothing need reload TR */

/* For this CPU. */
uint64_t descriptors_gdt_base(void);
uint64_t descriptors_idt_base(void);
uint64_t descriptors_tss_base(void);
