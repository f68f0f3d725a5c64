/* A VM's devices, apart from its local APICs, and the wires between them.
 *
 * Any CPU may call. One lock in each board guards all its devices, and is held during the calls
 * that the board makes through `struct board_host`, which must therefore not call back. */
#pragma once

#include "hv/dev/ioapic.h"
#include "hv/dev/pci.h"
#include "hv/dev/pic.h"
#include "hv/dev/pit.h"
#include "hv/dev/power.h"
#include "hv/dev/rtc.h"
#include "hv/dev/uart.h"
#include "hv/lib/spinlock.h"
#include "hv/lib/state.h"
#include "hv/platform.h"
#include "hv/x86/apic.h"

enum board_power {
    BOARD_POWER_OFF,
    BOARD_RESET,
    BOARD_EXIT
};

/* What a board needs of whoever runs the VM. Embed it. */
struct board_host {
    /* The VM's clock, which stops while the VM does, and wall time since 1970. Nanoseconds. */
    uint64_t (*now)(struct board_host *host);
    uint64_t (*wall_time)(struct board_host *host);
    /* Asks for board_poll() when now() reaches `deadline`, in place of the last such request.
     * NEVER only cancels that. */
    void (*set_alarm)(struct board_host *host, uint64_t deadline);
    /* Sends to the local APICs; returns whether any accepted. */
    bool (*deliver)(struct board_host *host, struct apic_message message);
    /* The 8259's output, when it changes. */
    void (*set_intr)(struct board_host *host, bool level);
    /* `status` is the value written to the exit port. */
    void (*power)(struct board_host *host, enum board_power action, uint32_t status);
    /* The serial line. After either returns false, board_poll() follows when it can go on. */
    bool (*serial_put)(struct board_host *host, uint8_t byte);
    bool (*serial_get)(struct board_host *host, uint8_t *byte);
};

struct board {
    struct board_host *host;
    struct spinlock lock;

    struct uart uart;
    struct pic pic;
    struct ioapic ioapic;
    struct pit pit;
    struct rtc rtc;
    struct power power;
    struct pci pci;

    /* Not saved: board_resume() derives them. */
    uint64_t rtc_deadline, sci_deadline; /* on the VM's clock */
    uint64_t alarm;                      /* as `host` last heard it */
    bool intr;                           /* likewise */
};

extern const struct state_table board_state;

/* Puts every device in its state at power-on. Makes no call to `host`. */
void board_init(struct board *board, struct board_host *host);

/* After board_init(), and state_restore() if any, before the VM runs: drives the wires and the
 * alarm from the devices' state. */
void board_resume(struct board *board);

/* What no device claims reads as all ones and drops writes. `size` is 1, 2 or 4 for a port, and up
 * to 8 for memory. Only a write to a port can be IO_BUSY, and only while the serial line is full.
 */
enum io_result board_port(struct board *board, uint16_t port, unsigned size, bool write,
                          uint64_t *value);
enum io_result board_mmio(struct board *board, gpa_t address, unsigned size, bool write,
                          uint64_t *value);

/* Catches up with the clock and the serial line. Harmless at any time, and due after a pause,
 * through which wall time has gone on. */
void board_poll(struct board *board);

/* A local APIC has finished a level-triggered interrupt. */
void board_end_of_interrupt(struct board *board, uint8_t vector);

/* The INTA cycle: takes the 8259's vector. */
uint8_t board_acknowledge(struct board *board);
