# What the benchmarks run as guests. The target `guests` builds them.

transom_guest(exits exits.c)
transom_guest(counters counters.c)
transom_guest(idle idle.c)

add_executable(bench_init init.c)
target_link_libraries(bench_init PRIVATE guest_options)
target_link_options(bench_init PRIVATE -nostdlib -static LINKER:-e,init_main,--strip-all)
add_dependencies(guests bench_init)
