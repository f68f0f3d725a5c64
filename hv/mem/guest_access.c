/* The one accessor for guest memory, so that watchers hear of the hypervisor's writes too. */
#include "hv/lib/string.h"
#include "hv/mem/stage2_private.h"

/* The start of a range of guest memory, as far as it is contiguous in the host. */
struct piece {
    void *bytes;
    size_t size;
};

static bool find_piece(const struct stage2 *stage2, gpa_t address, size_t size, struct piece *piece)
{
    struct page_mapping page;

    if (!stage2_find_page(stage2, address, &page))
        return false;

    uint64_t offset = address.raw - page.start;

    piece->bytes = hpa_to_pointer(hpa(page.target.raw + offset));
    piece->size = MIN(size, page.size - offset);
    return true;
}

bool stage2_is_all_ram(const struct stage2 *stage2, gpa_t address, size_t size)
{
    for (struct piece piece; size; address.raw += piece.size, size -= piece.size) {
        if (!find_piece(stage2, address, size, &piece))
            return false;
    }
    return true;
}

/* Another vCPU may be using the same word, and memcpy() may tear it. */
static void copy(void *to, const void *from, size_t size)
{
    typedef volatile uint64_t __attribute__((aligned(1))) word64;
    typedef volatile uint32_t __attribute__((aligned(1))) word32;
    typedef volatile uint16_t __attribute__((aligned(1))) word16;

    if (size == sizeof(word64))
        *(word64 *)to = *(const word64 *)from;
    else if (size == sizeof(word32))
        *(word32 *)to = *(const word32 *)from;
    else if (size == sizeof(word16))
        *(word16 *)to = *(const word16 *)from;
    else
        memcpy(to, from, size);
}

static enum status transfer(const struct stage2 *stage2, gpa_t address, uint8_t *buffer,
                            size_t size, bool write)
{
    struct piece piece;

    for (size_t done = 0; done < size; done += piece.size) {
        if (!find_piece(stage2, gpa(address.raw + done), size - done, &piece))
            return STATUS_BAD_ADDRESS;
        if (!done && piece.size < size && !stage2_is_all_ram(stage2, address, size))
            return STATUS_BAD_ADDRESS;
        if (write)
            copy(piece.bytes, buffer + done, piece.size);
        else
            copy(buffer + done, piece.bytes, piece.size);
    }
    return STATUS_OK;
}

enum status guest_read(const struct stage2 *stage2, gpa_t from, void *to, size_t size)
{
    return transfer(stage2, from, to, size, false);
}

/* No barrier is needed against a watcher that arms the page meanwhile: it waits for this user. */
static void tell_watchers(struct stage2 *stage2, gpa_t start, size_t size, bool guest_too)
{
    for (uint64_t page = align_down(start.raw, PAGE_SIZE); size && page < start.raw + size;
         page += PAGE_SIZE) {
        if (guest_too)
            watch_fire(stage2, &(uint64_t){page}, 1);
        else
            watch_fire_host(stage2, page);
    }
}

enum status guest_write(struct stage2 *stage2, gpa_t to, const void *from, size_t size)
{
    enum status status = transfer(stage2, to, (void *)from, size, true);

    if (status == STATUS_OK)
        tell_watchers(stage2, to, size, true);
    return status;
}

void guest_write_unlogged(struct stage2 *stage2, gpa_t to, const void *from, size_t size)
{
    if (transfer(stage2, to, (void *)from, size, true) == STATUS_OK)
        tell_watchers(stage2, to, size, false);
}

enum status guest_compare_exchange(struct stage2 *stage2, gpa_t address, unsigned size,
                                   uint64_t expected, uint64_t value)
{
    uint32_t expected32 = expected;
    struct piece word;
    bool exchanged;

    if ((size != sizeof(uint32_t) && size != sizeof(uint64_t)) || !is_aligned(address.raw, size))
        return STATUS_INVALID;
    if (!find_piece(stage2, address, size, &word))
        return STATUS_BAD_ADDRESS;
    if (size == sizeof(uint32_t))
        exchanged =
            atomic_compare_exchange_strong((_Atomic uint32_t *)word.bytes, &expected32, value);
    else
        exchanged =
            atomic_compare_exchange_strong((_Atomic uint64_t *)word.bytes, &expected, value);
    if (!exchanged)
        return STATUS_BUSY;
    tell_watchers(stage2, address, size, true);
    return STATUS_OK;
}
