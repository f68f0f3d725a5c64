transom_unit_test(shell_json SOURCES json.c LIBRARIES hv_shell)
transom_unit_test(shell_calls SOURCES shell.c LIBRARIES hv_shell)

add_library(console_rig OBJECT rig.c)
transom_unit_test(console_input SOURCES console_input.c LIBRARIES console_rig hv_shell)
transom_unit_test(console_output SOURCES console_output.c LIBRARIES console_rig hv_shell)
