/* The commands of shell_commands[]. docs/shell.md describes them, and their JSON. */
#pragma once

#include "hv/shell/shell.h"
#include "hv/vm/vm.h"

/* The VM that the first argument names. If there is none, it prints the error and gives NULL. */
struct vm *command_vm(struct shell_call *call);

/* The second argument, which is on or off. If not, it prints the error and returns false. */
[[nodiscard]] bool command_switch(struct shell_call *call, bool *on);

/* For a command that prints one VM in each step, from `first_step` on: opens and closes the JSON
 * array, and gives NULL after the last. */
struct vm *command_next_vm(struct shell_call *call, unsigned first_step);

/* commands_query.c */
enum shell_result command_info(struct shell_call *call);
enum shell_result command_list(struct shell_call *call);

/* commands_exits.c */
enum shell_result command_stats(struct shell_call *call);
enum shell_result command_top(struct shell_call *call);
enum shell_result command_trace(struct shell_call *call);
