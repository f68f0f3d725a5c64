#include "hv/ooh/meter.h"

static void sweep(struct meter *meter, struct stage2 *memory, bool on)
{
    enum status status =
        watch_sweep(memory, on ? SWEEP_ARM_HOST : SWEEP_REMOVE_HOST, &meter->cursor, &meter->pages);

    if (status == STATUS_NO_MEMORY) {
        meter->starved = true;
        meter->cursor = 0;
    } else if (status == STATUS_OK) {
        meter->on = on;
        meter->phase = METER_FLUSH;
    }
}

enum status meter_step(struct meter *meter, struct stage2 *memory, bool on)
{
    if (meter->phase == METER_SWEEP) {
        sweep(meter, memory, on && !meter->starved);
        return STATUS_BUSY;
    }
    if (!stage2_await_flush(memory, &meter->generation))
        return STATUS_BUSY;
    if (meter->phase == METER_GATHER) {
        *meter = (struct meter){.on = meter->on, .phase = METER_SWEEP};
        return STATUS_BUSY;
    }
    meter->phase = METER_GATHER;
    return meter->starved ? STATUS_NO_MEMORY : STATUS_OK;
}
