/* What board.c, which has the wires and the alarm, offers to bus.c. The board's lock is held. */
#pragma once

#include "hv/dev/board.h"

static inline uint64_t board_now(struct board *board)
{
    return board->host->now(board->host);
}

/* The 8254 has no alarm while nobody listens, so whatever changes or reveals who does comes between
 * these two. The first returns the time; the second drives INTR and the alarm. */
uint64_t board_catch_up(struct board *board);
void board_settle(struct board *board);

/* Brings the RTC and its interrupt to the present, and returns the wall time. */
uint64_t board_advance_rtc(struct board *board);

/* Take over a device's interrupt level and deadline. board_settle() must follow. */
void board_update_rtc(struct board *board, uint64_t wall);
void board_update_sci(struct board *board, uint64_t now);
