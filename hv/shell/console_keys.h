/* What has been typed and not yet given to the shell or a VM. Only the console's task calls these.
 */
#pragma once

#include "hv/lib/base.h"

#define CONTROL_KEY(letter) ((letter)&0x1f)
#define CONSOLE_SHELL_KEY   CONTROL_KEY(']')

/* The most keys that a step of the task handles in one place. */
#define CONSOLE_KEYS_PER_STEP 256

/* Reads from the physical console while there is room. True if it read anything. */
bool console_keys_fill(void);

/* Gives the next key, which stays until console_keys_take(). */
[[nodiscard]] bool console_keys_peek(uint8_t *key);
void console_keys_take(void);

/* For the shell, to which CR LF is one key, even if the LF comes after it has closed. */
[[nodiscard]] bool console_keys_get(uint8_t *key);

/* If `key` is waiting, drops it and all before it. */
[[nodiscard]] bool console_keys_skip_to(uint8_t key);
