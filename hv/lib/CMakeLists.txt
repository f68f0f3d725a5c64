transom_library(hv_lib format.c log.c scale.c state.c)
