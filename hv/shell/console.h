/* Shares the physical console between the log, the VMs' serial lines and the shell.
 * One task moves all bytes, so that no vCPU waits for the UART. */
#pragma once

#include "hv/lib/format.h"
#include "hv/mem/heap.h"
#include "hv/sched/task.h"

/* A VM's serial line. It outlives the VM's restarts. */
struct console_line;

/* Before console_start(). NULL when there is no memory. `name` must last. */
[[nodiscard]] struct console_line *console_add_line(const char *name, struct account *account);

/* Gets `request` made of `task` when a call below that failed can succeed, and once at the
 * start. After a call with NULL returns, the old task is not touched. */
void console_line_listen(struct console_line *line, struct task *task, uint32_t request);

/* The VM's side, one CPU at a time. False when there is no room, or no input. */
[[nodiscard]] bool console_line_put(struct console_line *line, uint8_t byte);
[[nodiscard]] bool console_line_get(struct console_line *line, uint8_t *byte);

/* Takes over the log and starts the console's task, with the shell open if there is no line. */
void console_start(void);

/* From the driver's interrupt. */
void console_interrupt(void);

/* From any CPU: as Ctrl-], once all that is buffered has been shown. For when no VM is left. */
void console_open_shell(void);

/* From any CPU: shows all that is buffered, then calls host_power_off() with the first status. */
void console_power_off(unsigned status);
