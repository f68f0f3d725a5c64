/* SPDX-License-Identifier: MIT */
/* How a guest finds Transom and calls it. docs/guest-platform.md has the whole contract. */
#ifndef TRANSOM_ABI_H
#define TRANSOM_ABI_H

/* A new minor version only adds; a program must check the major version. */
#define TRANSOM_ABI_MAJOR   1
#define TRANSOM_ABI_MINOR   1
#define TRANSOM_ABI_VERSION (TRANSOM_ABI_MAJOR << 16 | TRANSOM_ABI_MINOR)

/* EAX: the last leaf. EBX, ECX, EDX: TRANSOM_SIGNATURE. */
#define TRANSOM_CPUID_SIGNATURE 0x40000100
/* EAX: TRANSOM_ABI_VERSION. EBX: TRANSOM_FEATURE_ bits. ECX, EDX: 0. */
#define TRANSOM_CPUID_VERSION 0x40000101
/* EAX: the TSC's rate in kHz. EBX: the APIC timer's bus in kHz. ECX: this vCPU's index. */
#define TRANSOM_CPUID_CLOCKS 0x40000102

#define TRANSOM_FEATURE_FIELDS      (1U << 0) /* fields.h */
#define TRANSOM_FEATURE_SHADOW_VMCS (1U << 1) /* the fields are in a shadow VMCS, not in a page */
#define TRANSOM_FEATURE_LOG         (1U << 2) /* log.h */
#define TRANSOM_FEATURE_PML         (1U << 3) /* the CPU logs; if not, a first write costs an exit */

#define TRANSOM_SIGNATURE "TransomHyper"

/* Hypercalls: VMCALL on Intel, VMMCALL on AMD, in ring 0 only; elsewhere they raise #UD. EAX holds
 * the number, and RBX, RCX, RDX and RSI the arguments. RAX returns the result, negative for an
 * error. No other register changes. */
#define TRANSOM_CALL_FIRST   0x54520000
#define TRANSOM_CALL_VERSION 0x54520000 /* returns TRANSOM_ABI_VERSION */

/* No release will use these. */
#define TRANSOM_CALL_EXPERIMENT_FIRST 0x5452f000
#define TRANSOM_CALL_EXPERIMENT_LAST  0x5452ffff

/* A call that fails with one of these has changed nothing. */
#define TRANSOM_ERROR_UNKNOWN_CALL (-2)
#define TRANSOM_ERROR_BAD_ADDRESS  (-14) /* not aligned, or not all RAM */
#define TRANSOM_ERROR_BUSY         (-16)
#define TRANSOM_ERROR_INVALID      (-22) /* a bad value, or a call out of order */
#define TRANSOM_ERROR_VERSION      (-93)

#endif
