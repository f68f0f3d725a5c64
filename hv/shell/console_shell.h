/* Decides where typed keys go: to a VM, or to the shell's line editor, whose commands it runs.
 * Only the console's task calls these. */
#pragma once

#include "hv/shell/console_line.h"

/* Chooses the first owner of the keys from the number of lines. */
void console_shell_init(void);

/* Harmless if it is open. */
void console_shell_open(void);

/* Abandons any command, and takes no more keys. */
void console_shell_end(void);

/* While the shell is closed: passes keys to a VM, up to Ctrl-]. Writes nothing to the screen. */
enum console_need console_shell_forward_keys(void);

/* One step of the running command, if there is one. */
enum console_need console_shell_run(void);

/* Between commands: shows the prompt and edits the line. A new prompt waits for a log that is
 * behind, which tells what the last command did. One that was interrupted comes back with the next
 * key, or once the VMs are quiet. */
enum console_need console_shell_edit(bool log_is_behind, bool vms_are_quiet);
