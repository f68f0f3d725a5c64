/* Takes the guest's port and memory accesses to the board's devices. */
#include "hv/dev/board.h"

#include "hv/dev/lanes.h"
#include "hv/dev/wiring.h"

#define PIC_MASTER_PORT 0x20
#define PIC_SLAVE_PORT  0xa0
#define PIC_ELCR_PORT   0x4d0
#define PIT_PORT        0x40
#define PORT_B          0x61
#define RTC_INDEX_PORT  0x70
#define RTC_DATA_PORT   0x71

/* The VM's last words must be out before it ends. */
static enum io_result end_vm(struct board *board, enum board_power action, uint32_t status)
{
    if (!uart_flush(&board->uart))
        return IO_BUSY;
    board->host->power(board->host, action, status);
    return IO_DONE;
}

static enum io_result access_uart(struct board *board, uint16_t port, bool write, uint8_t *value)
{
    if (write)
        return uart_write(&board->uart, port - PLATFORM_COM1, *value);
    *value = uart_read(&board->uart, port - PLATFORM_COM1);
    return IO_DONE;
}

static enum io_result access_pic(struct board *board, uint16_t port, bool write, uint8_t *value)
{
    enum pic_index index = port >= PIC_SLAVE_PORT ? PIC_SLAVE : PIC_MASTER;

    board_catch_up(board);
    if (write)
        pic_write(&board->pic, index, port % 2, *value);
    else
        *value = pic_read(&board->pic, index, port % 2);
    board_settle(board);
    return IO_DONE;
}

static enum io_result access_elcr(struct board *board, uint16_t port, bool write, uint8_t *value)
{
    if (write) {
        pic_write_elcr(&board->pic, port - PIC_ELCR_PORT, *value);
        board_settle(board);
    } else {
        *value = pic_read_elcr(&board->pic, port - PIC_ELCR_PORT);
    }
    return IO_DONE;
}

static enum io_result access_pit(struct board *board, uint16_t port, bool write, uint8_t *value)
{
    if (write) {
        pit_write(&board->pit, port - PIT_PORT, *value, board_now(board));
        board_catch_up(board);
        board_settle(board);
    } else {
        *value = pit_read(&board->pit, port - PIT_PORT, board_now(board));
    }
    return IO_DONE;
}

static enum io_result access_port_b(struct board *board, bool write, uint8_t *value)
{
    if (write)
        pit_write_port_b(&board->pit, *value, board_now(board));
    else
        *value = pit_read_port_b(&board->pit, board_now(board));
    return IO_DONE;
}

static enum io_result access_rtc_index(struct board *board, bool write, uint8_t *value)
{
    if (write)
        rtc_select(&board->rtc, *value);
    else
        *value = UINT8_MAX;
    return IO_DONE;
}

static enum io_result access_rtc_data(struct board *board, bool write, uint8_t *value)
{
    uint64_t wall = board_advance_rtc(board);

    if (write)
        rtc_write(&board->rtc, *value);
    else
        *value = rtc_read(&board->rtc);
    board_update_rtc(board, wall);
    board_settle(board);
    return IO_DONE;
}

static enum io_result access_power(struct board *board, uint16_t port, bool write, uint8_t *value)
{
    uint64_t now = board_now(board);

    if (!write) {
        *value = power_read(&board->power, port, now);
        return IO_DONE;
    }

    enum power_request request = power_write(&board->power, port, *value, now);
    if (request != POWER_STAY_ON)
        return end_vm(board, request == POWER_OFF ? BOARD_POWER_OFF : BOARD_RESET, 0);
    board_update_sci(board, now);
    board_settle(board);
    return IO_DONE;
}

/* One byte, to or from `*value`. A switch, since a call through a table would cost a retpoline. */
static enum io_result access_byte(struct board *board, uint16_t port, bool write, uint8_t *value)
{
    switch (port) {
    case PLATFORM_COM1 ... PLATFORM_COM1 + UART_PORTS - 1:
        return access_uart(board, port, write, value);
    case PIC_MASTER_PORT ... PIC_MASTER_PORT + 1:
    case PIC_SLAVE_PORT ... PIC_SLAVE_PORT + 1:
        return access_pic(board, port, write, value);
    case PIC_ELCR_PORT ... PIC_ELCR_PORT + 1:
        return access_elcr(board, port, write, value);
    case PIT_PORT ... PIT_PORT + PIT_PORTS - 1:
        return access_pit(board, port, write, value);
    case PORT_B:
        return access_port_b(board, write, value);
    case RTC_INDEX_PORT:
        return access_rtc_index(board, write, value);
    case RTC_DATA_PORT:
        return access_rtc_data(board, write, value);
    case PLATFORM_PM1_EVENT ... POWER_ACPI_LAST:
    case PLATFORM_RESET_PORT:
    case POWER_KEYBOARD_PORT:
    case POWER_PORT_A:
        return access_power(board, port, write, value);
    default:
        if (!write)
            *value = UINT8_MAX;
        return IO_DONE;
    }
}

/* As on the ISA bus, a wide access is one to each of its ports in turn. If one is busy, those
 * before it are repeated: no such port follows one for which that matters. */
static enum io_result access_bytes(struct board *board, uint16_t port, unsigned size, bool write,
                                   uint8_t *bytes)
{
    for (unsigned i = 0; i < size; i++, port++) {
        if (access_byte(board, port, write, &bytes[i]) == IO_BUSY)
            return IO_BUSY;
    }
    return IO_DONE;
}

static enum io_result access_port(struct board *board, uint16_t port, unsigned size, bool write,
                                  uint64_t *value)
{
    /* The two that a running guest uses most come first. */
    if (port >= PLATFORM_COM1 && port < PLATFORM_COM1 + UART_PORTS && size == 1) {
        if (!write)
            *value = 0;
        return access_uart(board, port, write, (uint8_t *)value);
    }
    if (port == PLATFORM_PM_TIMER && !write) {
        *value = power_timer(board_now(board)) & all_ones(size);
        return IO_DONE;
    }
    if (pci_claims_port(port, size)) {
        if (write)
            pci_write_port(&board->pci, port, size, *value);
        else
            *value = pci_read_port(&board->pci, port, size);
        return IO_DONE;
    }
    if (port == PLATFORM_EXIT_PORT && write)
        return end_vm(board, BOARD_EXIT, *value & all_ones(size));

    if (!write)
        *value = 0;
    if (size == 1)
        return access_byte(board, port, write, (uint8_t *)value);
    return access_bytes(board, port, size, write, (uint8_t *)value);
}

enum io_result board_port(struct board *board, uint16_t port, unsigned size, bool write,
                          uint64_t *value)
{
    spin_lock(&board->lock);

    enum io_result result = access_port(board, port, size, write, value);
    spin_unlock(&board->lock);
    return result;
}

static void access_ioapic(struct board *board, unsigned offset, unsigned size, bool write,
                          uint64_t *value)
{
    unsigned aligned = align_down(offset, LANES);
    uint64_t now = board_catch_up(board);
    uint32_t word = ioapic_read(&board->ioapic, aligned);

    if (!write)
        *value = lanes_get(word, offset, size);
    else
        ioapic_write(&board->ioapic, aligned, lanes_set(word, offset, size, *value), now);
    board_settle(board);
}

static void access_memory(struct board *board, uint64_t address, unsigned size, bool write,
                          uint64_t *value)
{
    if (address - PLATFORM_IOAPIC < IOAPIC_SIZE)
        access_ioapic(board, address - PLATFORM_IOAPIC, size, write, value);
    else if (address - PLATFORM_ECAM < PLATFORM_ECAM_SIZE && write)
        pci_write_config(&board->pci, address - PLATFORM_ECAM, size, *value);
    else if (address - PLATFORM_ECAM < PLATFORM_ECAM_SIZE)
        *value = pci_read_config(&board->pci, address - PLATFORM_ECAM, size);
}

enum io_result board_mmio(struct board *board, gpa_t address, unsigned size, bool write,
                          uint64_t *value)
{
    if (!write)
        *value = all_ones(size);
    /* Neither device has to take an access that spans two registers. */
    if (!lanes_fit(address.raw, size))
        return IO_DONE;

    spin_lock(&board->lock);
    access_memory(board, address.raw, size, write, value);
    spin_unlock(&board->lock);
    return IO_DONE;
}
