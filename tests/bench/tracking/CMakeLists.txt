# The Linux program of the tracking benchmark. Unlike the guests above, it is in the tools preset.

add_executable(tracking_bench main.c)
target_compile_definitions(tracking_bench PRIVATE _GNU_SOURCE)
target_link_libraries(tracking_bench PRIVATE Transom::transom)
add_subdirectory(criu)
add_subdirectory(gc)
