transom_library(hv_shell commands.c commands_exits.c commands_query.c console.c console_keys.c
    console_line.c console_row.c console_screen.c console_shell.c json.c shell.c)
