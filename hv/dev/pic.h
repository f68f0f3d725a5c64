/* The PC's two cascaded 8259As, with the chipset's edge/level control registers (ELCR).
 *
 * The owner serializes all calls, and looks at pic_output() after any that changes something. */
#pragma once

#include "hv/lib/state.h"

enum pic_index {
    PIC_MASTER,
    PIC_SLAVE,
    PIC_CHIPS
};

struct pic_chip {
    uint8_t lines; /* the inputs' levels */
    uint8_t edges; /* rises that have not been acknowledged */
    uint8_t isr, imr, elcr;
    uint8_t vector_base;
    uint8_t top_priority; /* the input that has it */
    uint8_t awaited_icws; /* bit n for ICWn */
    uint8_t icw4;
    uint8_t rotate_on_auto_eoi, special_mask, read_isr, poll;
};

struct pic {
    struct pic_chip chips[PIC_CHIPS];
};

extern const struct state_table pic_state;

void pic_init(struct pic *pic);

/* `a0` is the lowest bit of the port's number. */
uint8_t pic_read(struct pic *pic, enum pic_index index, bool a0);
void pic_write(struct pic *pic, enum pic_index index, bool a0, uint8_t value);
uint8_t pic_read_elcr(const struct pic *pic, enum pic_index index);
void pic_write_elcr(struct pic *pic, enum pic_index index, uint8_t value);

/* `irq` is below 16, and not 2, which is the slave's. */
void pic_set_irq(struct pic *pic, unsigned irq, bool level);

/* False if a rise of `irq` is masked at its chip, or would merge with an earlier one. */
bool pic_awaits_edge(const struct pic *pic, unsigned irq);

/* The master's INT pin, and the INTA cycle that answers it with a vector. */
bool pic_output(const struct pic *pic);
uint8_t pic_acknowledge(struct pic *pic);
