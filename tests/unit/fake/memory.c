#include "tests/unit/fake/memory.h"

#include <sys/mman.h>

#include "tests/unit/fake/host.h"

#define HEAP_ROOM (32 * MIB)

static void *mapping;
static size_t mapping_size;

hpa_t fake_ram_map(uint64_t size)
{
    frames_reset();
    if (mapping)
        munmap(mapping, mapping_size);
    mapping_size = size + GIB;
    mapping = mmap(NULL, mapping_size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT(mapping != MAP_FAILED);
    madvise(mapping, mapping_size, MADV_NOHUGEPAGE);
    fake_host_set_ram(mapping, mapping_size);
    return hpa(align_up(hpa_of(mapping).raw, GIB));
}

hpa_t fake_ram_init(uint64_t size)
{
    hpa_t start = fake_ram_map(size);

    frames_add(start, hpa(start.raw + size), 0);
    return start;
}

void fake_guest_create(struct fake_guest *guest, uint64_t size,
                       const struct stage2_options *options)
{
    uint64_t available;

    *guest = (struct fake_guest){0};
    guest->stage2 = stage2_create(options, 0, &guest->account);
    ASSERT(guest->stage2);

    enum status status = guest_ram_reserve(&guest->ram, size, 0, &available);

    ASSERT(status == STATUS_OK);
    do
        status = guest_ram_populate(&guest->ram, guest->stage2);
    while (status == STATUS_BUSY);
    ASSERT(status == STATUS_OK);
}

void fake_guest_destroy(struct fake_guest *guest)
{
    while (guest_ram_release(&guest->ram, guest->stage2) == STATUS_BUSY)
        continue;
    stage2_destroy(guest->stage2);
    guest->stage2 = NULL;
}

struct stage2 *fake_guest_memory(uint64_t size)
{
    static struct fake_guest guest;

    fake_ram_init(size + align_up(size / 256, FRAME_SIZE) + HEAP_ROOM);
    fake_guest_create(&guest, size, &(struct stage2_options){.gigabyte_pages = true});
    return guest.stage2;
}
