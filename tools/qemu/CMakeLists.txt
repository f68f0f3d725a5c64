add_library(qemu-mend MODULE mend.c)
target_compile_definitions(qemu-mend PRIVATE _GNU_SOURCE)
