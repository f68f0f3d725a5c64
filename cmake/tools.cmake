# Programs for Linux.

add_compile_options(-O2)
