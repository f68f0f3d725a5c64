/* Names are those of the 8259A data sheet. As in Intel's chipsets, the ELCR takes the place of
 * ICW1's LTIM, and the cascade is wired whatever ICW3 says. */
#include "hv/dev/pic.h"

#define INPUTS         8
#define NO_INPUT       INPUTS
#define CASCADE_INPUT  2
#define SPURIOUS_INPUT 7

#define ICW1_IC4  BIT(0)
#define ICW1_SNGL BIT(1)
#define ICW1      BIT(4)
#define ICW2_BASE BITS(7, 3)
#define ICW4_AEOI BIT(1)
#define ICW4_SFNM BIT(4)

#define AWAIT_ICW2 BIT(2)
#define AWAIT_ICW3 BIT(3)
#define AWAIT_ICW4 BIT(4)

#define OCW2_LEVEL    BITS(2, 0)
#define OCW2_EOI      BIT(5)
#define OCW2_SPECIFIC BIT(6)
#define OCW2_ROTATE   BIT(7)

#define OCW3_RIS  BIT(0)
#define OCW3_RR   BIT(1)
#define OCW3_POLL BIT(2)
#define OCW3      BIT(3)
#define OCW3_SMM  BIT(5)
#define OCW3_ESMM BIT(6)

#define POLL_REQUESTED BIT(7)

/* IRQs 0, 1, 2, 8 and 13 are always edge-triggered. */
#define ELCR_MASTER_WRITABLE 0xf8
#define ELCR_SLAVE_WRITABLE  0xde

#define BIOS_MASTER_BASE 0x08
#define BIOS_SLAVE_BASE  0x70

static const struct state_field chip_fields[] = {
    STATE_INTEGER(struct pic_chip, lines),
    STATE_INTEGER(struct pic_chip, edges),
    STATE_INTEGER(struct pic_chip, isr),
    STATE_INTEGER(struct pic_chip, imr),
    STATE_INTEGER(struct pic_chip, elcr),
    STATE_INTEGER(struct pic_chip, vector_base),
    STATE_INTEGER(struct pic_chip, top_priority),
    STATE_INTEGER(struct pic_chip, awaited_icws),
    STATE_INTEGER(struct pic_chip, icw4),
    STATE_INTEGER(struct pic_chip, rotate_on_auto_eoi),
    STATE_INTEGER(struct pic_chip, special_mask),
    STATE_INTEGER(struct pic_chip, read_isr),
    STATE_INTEGER(struct pic_chip, poll),
};
static const struct state_table chip_state = STATE_TABLE("pic_chip", chip_fields);

static const struct state_field pic_fields[] = {STATE_STRUCTS(struct pic, chips, &chip_state)};
const struct state_table pic_state = STATE_TABLE("pic", pic_fields);

/* The input of the highest priority in `set`, or NO_INPUT. */
static unsigned first_of(const struct pic_chip *chip, uint8_t set)
{
    unsigned top = chip->top_priority % INPUTS;

    if (!set)
        return NO_INPUT;
    return (top + lowest_bit((set | set << INPUTS) >> top)) % INPUTS;
}

static uint8_t in_service(const struct pic_chip *chip)
{
    return chip->special_mask ? chip->isr & ~chip->imr : chip->isr;
}

/* The input for which the chip raises INT, or NO_INPUT. Those in `reentrant` do not block
 * themselves while they are in service. */
static unsigned resolve(const struct pic_chip *chip, uint8_t irr, uint8_t reentrant)
{
    uint8_t requests = irr & ~chip->imr;
    unsigned input = first_of(chip, requests | in_service(chip));

    return requests & (~in_service(chip) | reentrant) & BIT(input) ? input : NO_INPUT;
}

static uint8_t own_requests(const struct pic_chip *chip)
{
    return (chip->edges & ~chip->elcr) | (chip->lines & chip->elcr);
}

static unsigned slave_winner(const struct pic *pic)
{
    return resolve(&pic->chips[PIC_SLAVE], own_requests(&pic->chips[PIC_SLAVE]), 0);
}

static uint8_t master_irr(const struct pic *pic)
{
    return bits_assign(own_requests(&pic->chips[PIC_MASTER]), BIT(CASCADE_INPUT),
                       slave_winner(pic) != NO_INPUT);
}

static unsigned master_winner(const struct pic *pic)
{
    const struct pic_chip *master = &pic->chips[PIC_MASTER];

    return resolve(master, master_irr(pic), master->icw4 & ICW4_SFNM ? BIT(CASCADE_INPUT) : 0);
}

static void make_lowest_priority(struct pic_chip *chip, unsigned input)
{
    chip->top_priority = (input + 1) % INPUTS;
}

/* Puts the chip's winning request in service, and returns its input, or NO_INPUT. */
static unsigned accept(struct pic *pic, enum pic_index index)
{
    struct pic_chip *chip = &pic->chips[index];
    unsigned input = index == PIC_MASTER ? master_winner(pic) : slave_winner(pic);

    if (input == NO_INPUT)
        return NO_INPUT;
    chip->edges &= ~BIT(input);
    if (!(chip->icw4 & ICW4_AEOI))
        chip->isr |= BIT(input);
    else if (chip->rotate_on_auto_eoi)
        make_lowest_priority(chip, input);
    return input;
}

uint8_t pic_acknowledge(struct pic *pic)
{
    unsigned input = accept(pic, PIC_MASTER);

    if (input == CASCADE_INPUT)
        return pic->chips[PIC_SLAVE].vector_base | accept(pic, PIC_SLAVE);
    return pic->chips[PIC_MASTER].vector_base | (input == NO_INPUT ? SPURIOUS_INPUT : input);
}

bool pic_output(const struct pic *pic)
{
    return pic->chips[PIC_MASTER].imr != UINT8_MAX && master_winner(pic) != NO_INPUT;
}

void pic_set_irq(struct pic *pic, unsigned irq, bool level)
{
    struct pic_chip *chip = &pic->chips[irq / INPUTS];
    uint8_t bit = BIT(irq % INPUTS);

    if (level)
        chip->edges |= bit & ~chip->lines & ~chip->elcr;
    chip->lines = bits_assign(chip->lines, bit, level);
}

bool pic_awaits_edge(const struct pic *pic, unsigned irq)
{
    const struct pic_chip *chip = &pic->chips[irq / INPUTS];

    return !((chip->imr | chip->edges) & BIT(irq % INPUTS));
}

uint8_t pic_read(struct pic *pic, enum pic_index index, bool a0)
{
    struct pic_chip *chip = &pic->chips[index];

    if (chip->poll) {
        unsigned input = accept(pic, index);

        chip->poll = false;
        return input == NO_INPUT ? 0 : POLL_REQUESTED | input;
    }
    if (a0)
        return chip->imr;
    if (chip->read_isr)
        return chip->isr;
    return index == PIC_MASTER ? master_irr(pic) : own_requests(chip);
}

/* A line that is high now has to fall and rise again to make an edge. */
static void write_icw1(struct pic_chip *chip, uint8_t value)
{
    *chip = (struct pic_chip){
        .lines = chip->lines,
        .elcr = chip->elcr,
        .vector_base = chip->vector_base,
        .awaited_icws =
            AWAIT_ICW2 | (value & ICW1_SNGL ? 0 : AWAIT_ICW3) | (value & ICW1_IC4 ? AWAIT_ICW4 : 0),
    };
}

static void write_next_icw(struct pic_chip *chip, uint8_t value)
{
    uint8_t word = BIT(lowest_bit(chip->awaited_icws));

    if (word == AWAIT_ICW2)
        chip->vector_base = value & ICW2_BASE;
    else if (word == AWAIT_ICW4)
        chip->icw4 = value;
    chip->awaited_icws &= ~word;
}

static void write_ocw2(struct pic_chip *chip, uint8_t value)
{
    if (!(value & (OCW2_EOI | OCW2_SPECIFIC))) {
        chip->rotate_on_auto_eoi = (value & OCW2_ROTATE) != 0;
        return;
    }

    unsigned input = value & OCW2_SPECIFIC ? value & OCW2_LEVEL : first_of(chip, in_service(chip));
    if (input == NO_INPUT)
        return;
    if (value & OCW2_EOI)
        chip->isr &= ~BIT(input);
    if (value & OCW2_ROTATE)
        make_lowest_priority(chip, input);
}

static void write_ocw3(struct pic_chip *chip, uint8_t value)
{
    chip->poll = (value & OCW3_POLL) != 0;
    if (value & OCW3_RR)
        chip->read_isr = (value & OCW3_RIS) != 0;
    if (value & OCW3_ESMM)
        chip->special_mask = (value & OCW3_SMM) != 0;
}

void pic_write(struct pic *pic, enum pic_index index, bool a0, uint8_t value)
{
    struct pic_chip *chip = &pic->chips[index];

    if (a0 && chip->awaited_icws)
        write_next_icw(chip, value);
    else if (a0)
        chip->imr = value;
    else if (value & ICW1)
        write_icw1(chip, value);
    else if (value & OCW3)
        write_ocw3(chip, value);
    else
        write_ocw2(chip, value);
}

uint8_t pic_read_elcr(const struct pic *pic, enum pic_index index)
{
    return pic->chips[index].elcr;
}

void pic_write_elcr(struct pic *pic, enum pic_index index, uint8_t value)
{
    struct pic_chip *chip = &pic->chips[index];

    chip->elcr = value & (index == PIC_MASTER ? ELCR_MASTER_WRITABLE : ELCR_SLAVE_WRITABLE);
    chip->edges &= ~chip->elcr;
}

/* No firmware runs, so the chips start with its vectors, and with nothing let through. */
void pic_init(struct pic *pic)
{
    pic->chips[PIC_MASTER] = (struct pic_chip){.imr = UINT8_MAX, .vector_base = BIOS_MASTER_BASE};
    pic->chips[PIC_SLAVE] = (struct pic_chip){.imr = UINT8_MAX, .vector_base = BIOS_SLAVE_BASE};
}
