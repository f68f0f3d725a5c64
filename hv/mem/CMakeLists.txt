transom_library(hv_mem bit_tree.c frames.c heap.c page_table.c)
