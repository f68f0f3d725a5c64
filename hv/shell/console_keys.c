#include "hv/shell/console_keys.h"

#include "hv/host.h"
#include "hv/lib/ring.h"

static uint8_t storage[4 * KIB];
static struct ring keys = {.bytes = storage, .size = sizeof(storage)};
static bool after_return;

static uint8_t key_at(uint32_t position)
{
    return storage[position % sizeof(storage)];
}

bool console_keys_fill(void)
{
    size_t at = keys.written % sizeof(storage);
    size_t room = MIN(MIN(ring_room(&keys), sizeof(storage) - at), CONSOLE_KEYS_PER_STEP);
    size_t count = room ? host_console_read(storage + at, room) : 0;

    keys.written += count;
    return count > 0;
}

bool console_keys_peek(uint8_t *key)
{
    if (after_return && ring_used(&keys) > 0) {
        after_return = false;
        if (key_at(keys.read) == '\n')
            console_keys_take();
    }
    *key = key_at(keys.read);
    return ring_used(&keys) > 0;
}

void console_keys_take(void)
{
    keys.read++;
}

bool console_keys_get(uint8_t *key)
{
    if (!console_keys_peek(key))
        return false;
    console_keys_take();
    after_return = *key == '\r';
    return true;
}

bool console_keys_skip_to(uint8_t key)
{
    for (uint32_t at = keys.read, end = keys.written; at != end; at++) {
        if (key_at(at) == key) {
            keys.read = at + 1;
            after_return = false;
            return true;
        }
    }
    return false;
}
