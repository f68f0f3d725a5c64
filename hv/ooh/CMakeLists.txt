transom_library(hv_ooh fields.c meter.c write_log.c)
