/* The interrupt wires between the devices, and the one alarm that they share. */
#include "hv/dev/board.h"

#include "hv/dev/wiring.h"

static const struct state_field board_fields[] = {
    STATE_STRUCT(struct board, uart, &uart_state),
    STATE_STRUCT(struct board, pic, &pic_state),
    STATE_STRUCT(struct board, ioapic, &ioapic_state),
    STATE_STRUCT(struct board, pit, &pit_state),
    STATE_STRUCT(struct board, rtc, &rtc_state),
    STATE_STRUCT(struct board, power, &power_state),
    STATE_STRUCT(struct board, pci, &pci_state),
};
const struct state_table board_state = STATE_TABLE("board", board_fields);

static void set_irq(struct board *board, unsigned irq, bool level)
{
    pic_set_irq(&board->pic, irq, level);
    ioapic_set_pin(&board->ioapic, irq == PLATFORM_TIMER_IRQ ? PLATFORM_TIMER_PIN : irq, level);
}

static void update_intr(struct board *board)
{
    bool level = pic_output(&board->pic);

    if (level == board->intr)
        return;
    board->intr = level;
    board->host->set_intr(board->host, level);
}

static uint64_t next_deadline(const struct board *board)
{
    uint64_t deadline = ioapic_deadline(&board->ioapic);

    if (pic_awaits_edge(&board->pic, PLATFORM_TIMER_IRQ) ||
        ioapic_awaits_edge(&board->ioapic, PLATFORM_TIMER_PIN))
        deadline = MIN(deadline, pit_deadline(&board->pit));
    return MIN(deadline, MIN(board->rtc_deadline, board->sci_deadline));
}

static void set_alarm(struct board *board, uint64_t deadline)
{
    board->alarm = deadline;
    board->host->set_alarm(board->host, deadline);
}

uint64_t board_catch_up(struct board *board)
{
    uint64_t now = board_now(board);

    if (pit_take_interrupt(&board->pit, now)) {
        set_irq(board, PLATFORM_TIMER_IRQ, true);
        set_irq(board, PLATFORM_TIMER_IRQ, false);
    }
    return now;
}

void board_settle(struct board *board)
{
    uint64_t deadline = next_deadline(board);

    update_intr(board);
    if (deadline != board->alarm)
        set_alarm(board, deadline);
}

uint64_t board_advance_rtc(struct board *board)
{
    uint64_t wall = board->host->wall_time(board->host);

    rtc_advance(&board->rtc, wall);
    set_irq(board, PLATFORM_RTC_IRQ, rtc_irq(&board->rtc));
    return wall;
}

void board_update_rtc(struct board *board, uint64_t wall)
{
    set_irq(board, PLATFORM_RTC_IRQ, rtc_irq(&board->rtc));

    /* The VM's clock is read second, so that the alarm is not early. */
    uint64_t deadline = rtc_deadline(&board->rtc);
    board->rtc_deadline = deadline == NEVER ? NEVER : board_now(board) + (deadline - wall);
}

void board_update_sci(struct board *board, uint64_t now)
{
    set_irq(board, PLATFORM_SCI_IRQ, power_sci(&board->power, now));
    board->sci_deadline = power_deadline(&board->power, now);
}

static void poll_devices(struct board *board)
{
    uint64_t now = board_catch_up(board);

    ioapic_poll(&board->ioapic, now);
    board_update_rtc(board, board_advance_rtc(board));
    board_update_sci(board, now);
    uart_poll(&board->uart);
    update_intr(board);
    /* Even if it is unchanged: the host may have spent the alarm a moment too soon. */
    set_alarm(board, next_deadline(board));
}

void board_poll(struct board *board)
{
    spin_lock(&board->lock);
    poll_devices(board);
    spin_unlock(&board->lock);
}

void board_resume(struct board *board)
{
    spin_lock(&board->lock);
    board->intr = pic_output(&board->pic);
    board->host->set_intr(board->host, board->intr);
    poll_devices(board);
    spin_unlock(&board->lock);
}

void board_end_of_interrupt(struct board *board, uint8_t vector)
{
    spin_lock(&board->lock);
    ioapic_end_of_interrupt(&board->ioapic, vector, board_catch_up(board));
    board_settle(board);
    spin_unlock(&board->lock);
}

uint8_t board_acknowledge(struct board *board)
{
    spin_lock(&board->lock);
    board_catch_up(board);

    uint8_t vector = pic_acknowledge(&board->pic);
    board_settle(board);
    spin_unlock(&board->lock);
    return vector;
}

static bool serial_put(struct uart *uart, uint8_t byte)
{
    struct board_host *host = container_of(uart, struct board, uart)->host;

    return host->serial_put(host, byte);
}

static bool serial_get(struct uart *uart, uint8_t *byte)
{
    struct board_host *host = container_of(uart, struct board, uart)->host;

    return host->serial_get(host, byte);
}

static void serial_set_irq(struct uart *uart, bool level)
{
    struct board *board = container_of(uart, struct board, uart);

    set_irq(board, PLATFORM_COM1_IRQ, level);
    update_intr(board);
}

static bool deliver(struct ioapic *ioapic, struct apic_message message)
{
    struct board_host *host = container_of(ioapic, struct board, ioapic)->host;

    return host->deliver(host, message);
}

void board_init(struct board *board, struct board_host *host)
{
    static const struct uart_wires com1 = {serial_put, serial_get, serial_set_irq};

    *board = (struct board){
        .host = host,
        .alarm = NEVER,
        .rtc_deadline = NEVER,
        .sci_deadline = NEVER,
    };
    uart_init(&board->uart, &com1);
    pic_init(&board->pic);
    ioapic_init(&board->ioapic, deliver);
    pit_init(&board->pit);
    rtc_init(&board->rtc);
    power_init(&board->power);
    pci_init(&board->pci);
}
