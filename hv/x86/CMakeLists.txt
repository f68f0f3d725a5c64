transom_library(hv_x86 speculation.c)
