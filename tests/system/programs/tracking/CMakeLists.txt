add_executable(tracking_check access.c arena.c deaths.c main.c mappings.c peer.c pick.c race.c
    random.c steps.c support.c writes.c)
set_target_properties(tracking_check PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/system)
target_compile_definitions(tracking_check PRIVATE _GNU_SOURCE)
target_link_libraries(tracking_check PRIVATE Transom::transom -pthread)
