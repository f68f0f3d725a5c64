#include "hv/mem/guest_ram.h"

#include "hv/host.h"
#include "hv/platform.h"

/* The work of one step. */
#define ZERO_STEP    (512 * KIB)
#define RELEASE_STEP 16 /* frames or gigabytes */

unsigned guest_ram_best_node(void)
{
    unsigned best = 0;

    for (unsigned node = 1; node < frames_node_count(); node++) {
        if (frames_usage(node).free > frames_usage(best).free)
            best = node;
    }
    return best;
}

enum status guest_ram_reserve(struct guest_ram *ram, uint64_t size, unsigned node,
                              uint64_t *available)
{
    ASSERT(!ram->size && is_aligned(size, FRAME_SIZE));

    enum status status = frames_claim(&ram->claim, size, node, available);

    if (status == STATUS_OK)
        ram->size = size;
    return status;
}

/* Where the byte at `offset` of a VM's RAM is. Both parts begin at an aligned gigabyte. */
static gpa_t address_of(uint64_t offset)
{
    if (offset < PLATFORM_LOW_RAM_LIMIT)
        return gpa(offset);
    return gpa(offset - PLATFORM_LOW_RAM_LIMIT + PLATFORM_HIGH_RAM);
}

static void take_frames(struct guest_ram *ram)
{
    if (is_aligned(ram->mapped, GIB) && frames_take_gigabyte(&ram->claim, &ram->held.frames))
        ram->held.size = GIB;
    else
        ram->held =
            (struct stage2_unmapped){.frames = frames_take(&ram->claim), .size = FRAME_SIZE};
    ram->zeroed = 0;
}

enum status guest_ram_populate(struct guest_ram *ram, struct stage2 *stage2)
{
    if (ram->mapped == ram->size)
        return STATUS_OK;
    if (!ram->held.size)
        take_frames(ram);
    if (ram->zeroed < ram->held.size) {
        host_fill(hpa_to_pointer(hpa(ram->held.frames.raw + ram->zeroed)), 0, ZERO_STEP);
        ram->zeroed += ZERO_STEP;
    }
    if (ram->zeroed < ram->held.size)
        return STATUS_BUSY;

    enum status status =
        stage2_map(stage2, address_of(ram->mapped), ram->held.frames, ram->held.size);

    if (status != STATUS_OK)
        return status;
    ram->mapped += ram->held.size;
    ram->held = (struct stage2_unmapped){0};
    return ram->mapped == ram->size ? STATUS_OK : STATUS_BUSY;
}

/* Frames that were never mapped have no generation to wait for. */
static bool free_held(struct guest_ram *ram, struct stage2 *stage2)
{
    if (ram->held.generation && !stage2_is_flushed(stage2, ram->held.generation))
        return false;
    if (ram->held.size)
        frames_free(ram->held.frames, ram->held.size);
    ram->held = (struct stage2_unmapped){0};
    return true;
}

enum status guest_ram_release(struct guest_ram *ram, struct stage2 *stage2)
{
    for (unsigned i = 0; i < RELEASE_STEP && free_held(ram, stage2); i++) {
        if (!ram->mapped || !stage2_unmap_next(stage2, &ram->release_cursor, &ram->held)) {
            frames_unclaim(&ram->claim);
            *ram = (struct guest_ram){0};
            return STATUS_OK;
        }
        ram->mapped -= ram->held.size;
    }
    return STATUS_BUSY;
}
