/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Access to Transom: hypercalls, and the fields that every online CPU has attached.
 *
 * Transom can hand the VM over at any moment. From then on a field raises #UD or a call is refused,
 * and nothing here does any harm.
 */
#ifndef TRANSOM_HYPERVISOR_H
#define TRANSOM_HYPERVISOR_H

#include <linux/types.h>
#include <transom/abi.h>
#include <transom/fields.h>

/* Returns -ENODEV, and prints nothing, unless this is a guest of Transom. */
int hypervisor_init(void);
void hypervisor_exit(void);

/* For a kernel that is ending: detaches the fields, and takes Transom as gone from then on. */
void hypervisor_stop(void);

bool hypervisor_has(u32 features);

/* Whether Transom has been seen to be gone. That is for good. */
bool hypervisor_is_gone(void);
void hypervisor_set_gone(void);

/* Returns the call's result, or TRANSOM_ERROR_UNKNOWN_CALL once Transom is gone. */
long hypervisor_call(u32 number);

/* Fields belong to a CPU. Use them, and the calls that read them, only between these two, which
 * turn preemption off. */
void hypervisor_begin(void);
void hypervisor_end(void);

/* A read gives 0 once Transom is gone. */
u64 hypervisor_read(unsigned int field);
void hypervisor_write(unsigned int field, u64 value);

#endif
