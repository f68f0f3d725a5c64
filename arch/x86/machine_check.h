/* The machine-check banks. The host recovers from no error: interrupt_machine_check() panics. */
#pragma once

/* On each CPU: has every bank report its errors. */
void machine_check_init(void);
