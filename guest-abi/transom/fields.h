/* SPDX-License-Identifier: MIT */
/* Each vCPU's fields: 64-bit registers that the guest's kernel reads and writes without an exit.
 * Transom acts on what the guest has written at that vCPU's next hypercall, and publishes its own
 * state there. docs/guest-abi.md has the whole contract. Since version 1.1. */
#ifndef TRANSOM_FIELDS_H
#define TRANSOM_FIELDS_H

/* Gives the calling vCPU its fields, all 0, until it detaches them or takes an INIT.
 * RBX: the TRANSOM_ABI_VERSION that the guest was built with.
 * RCX: the guest-physical address of a page, which Transom uses if it has no shadow VMCS.
 * Returns one of the two below. */
#define TRANSOM_CALL_FIELDS_ATTACH 0x54520001
#define TRANSOM_CALL_FIELDS_DETACH 0x54520002

#define TRANSOM_FIELDS_IN_PAGE 0 /* field N is the page's Nth 64-bit word */
#define TRANSOM_FIELDS_IN_VMCS 1 /* use VMREAD and VMWRITE, in ring 0 and 64-bit mode */

/* The operand of VMREAD and VMWRITE. Any other raises #UD, as does a write of a status field. */
#define TRANSOM_FIELD_ENCODING(field) (0x6806 + 2 * (field))

/* The guest's requests. */
#define TRANSOM_FIELD_LOG_ADDRESS     0
#define TRANSOM_FIELD_LOG_ENTRIES     1
#define TRANSOM_FIELD_LOG_TAIL        2
#define TRANSOM_FIELD_LOG_COMMAND     3
#define TRANSOM_FIELD_REQUEST_ADDRESS 4
#define TRANSOM_FIELD_REQUEST_COUNT   5
#define TRANSOM_REQUEST_FIELDS        6

/* Transom's status, as of this vCPU's last hypercall. 6 and 7 are kept for later requests. */
#define TRANSOM_FIELD_LOG_STATE   8
#define TRANSOM_FIELD_LOG_END     9
#define TRANSOM_FIELD_LOG_WATCHED 10 /* pages, in the whole VM */
#define TRANSOM_FIELD_LOG_WRITTEN 11 /* entries that this vCPU's writes have made */
#define TRANSOM_FIRST_STATUS      8
#define TRANSOM_FIELDS            12

#endif
