transom_library(hv_config encoding.c parse.c print.c report.c schema.c span.c value.c)
