add_executable(transom-check main.c)
target_link_libraries(transom-check PRIVATE hv_config hv_loader hv_lib)
