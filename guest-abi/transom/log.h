/* SPDX-License-Identifier: MIT */
/* The log of written pages. docs/guest-abi.md has the whole contract. Since version 1.1.
 *
 * A VM has one log, and a set of guest-physical pages that it watches. The first write to a watched
 * page, by any vCPU in any mode or by Transom, adds the page's address to the log; later ones add
 * nothing until a collection has handed that entry out. A page walk may count as a write to the
 * page tables that it reads. Transom's own writes to the log and to the fields do not count.
 *
 * The calls take their arguments from the calling vCPU's fields (fields.h), and return 0 or an
 * error. One vCPU at a time may be in them; another gets TRANSOM_ERROR_BUSY. */
#ifndef TRANSOM_LOG_H
#define TRANSOM_LOG_H

/* LOG_ADDRESS, LOG_ENTRIES: a ring of 64-bit entries, page-aligned and physically contiguous. Their
 * number is a power of two. Positions count from 0 and never wrap; position P is at P %
 * LOG_ENTRIES. */
#define TRANSOM_CALL_LOG_OPEN 0x54520010

#define TRANSOM_LOG_FEWEST_ENTRIES 512
#define TRANSOM_LOG_MOST_ENTRIES   (1 << 24)

/* Stops watching every page. Transom does not touch the ring after it returns. */
#define TRANSOM_CALL_LOG_CLOSE 0x54520011

/* In this order:
 *  1. Frees the entries before LOG_TAIL, which lies between its last value and LOG_END.
 *  2. Carries out the REQUEST_COUNT requests at REQUEST_ADDRESS, an 8-byte-aligned array.
 *  3. With TRANSOM_LOG_COLLECT in LOG_COMMAND: moves LOG_END past the entry of every write that
 * came before the call, and arms those pages again. When it returns, a write to any page that it
 * has watched or armed is logged, on every vCPU. A write during the call is either logged or went
 * to a page that the call has just watched or handed out. */
#define TRANSOM_CALL_LOG_UPDATE 0x54520012

#define TRANSOM_LOG_COLLECT (1 << 0)

/* A request is a page's address, an operation, and a run of 1 to 512 pages. Watching a page that is
 * watched already arms it again. Transom does not count how often a page is watched. */
#define TRANSOM_REQUEST_WATCH      1
#define TRANSOM_REQUEST_UNWATCH    2
#define TRANSOM_REQUEST_OPERATION  7
#define TRANSOM_REQUEST_MOST_PAGES 512
#define TRANSOM_REQUEST_PAGES(n)   (((n)-1) << 3)
#define TRANSOM_LOG_MOST_REQUESTS  (1 << 20)

/* LOG_STATE. The last two are about the update that has just returned.
 *
 * After OVERFLOWED, any watched page may have been written without an entry, and stays unarmed:
 * take all as written, and watch them again. After REFUSED, some page of a request is not watched:
 * it is not RAM, the request is malformed, or the host has no memory for a table. */
#define TRANSOM_LOG_IS_OPEN    (1 << 0)
#define TRANSOM_LOG_OVERFLOWED (1 << 1) /* only a collection reports it, once */
#define TRANSOM_LOG_REFUSED    (1 << 2)

#endif
