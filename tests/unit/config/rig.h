/* Parses text against a few files that exist only here. Any name that starts with "vmlinuz" is a
 * bzImage that needs 56M; the others are multiboot, cut, initrd (3M), initrd-huge and empty. */
#pragma once

#include "hv/config/config.h"
#include "tests/unit/unit.h"

#define VM "[vm web]\nkernel = vmlinuz\n" /* a key after this is on line 3 */

/* What the latest load gave. */
struct rig {
    struct config config;
    char messages[CONFIG_MAX_MESSAGES * (CONFIG_MESSAGE_SIZE + 1)]; /* a line each */
    unsigned message_count;
};

extern struct rig rig;

/* The text goes to a block of exactly its size, where ASan sees any access beyond it. */
void rig_load_bytes(const void *bytes, size_t size);
void rig_load(const char *text);

/* Loads a text that must have no error. Returns its first VM. */
PRINTF(1, 2) const struct vm_config *rig_accept(const char *format, ...);

/* Loads a text that must give exactly these messages, given without the last newline. */
void rig_refuse(const char *text, const char *messages);

/* Of the latest load. Valid until the next call. */
const char *rig_canonical(void);
