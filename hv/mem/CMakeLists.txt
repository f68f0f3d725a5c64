transom_library(hv_mem bit_tree.c frames.c guest_access.c guest_ram.c heap.c page_table.c stage2.c watch.c)
