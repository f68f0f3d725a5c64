add_library(fake_panic STATIC panic.c)

add_library(fake_host STATIC host.c)
target_link_libraries(fake_host PUBLIC hv_lib)

add_library(fake_memory STATIC memory.c)
target_link_libraries(fake_memory PUBLIC hv_mem fake_host)

add_library(fake_mmu STATIC mmu.c)

add_library(fake_backend STATIC backend.c)
target_link_libraries(fake_backend PUBLIC hv_vm hv_ooh hv_sched hv_dev hv_emul hv_loader fake_memory fake_mmu)
