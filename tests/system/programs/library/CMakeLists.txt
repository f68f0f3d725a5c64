# The programs of test_library.py.

add_executable(library_check api.c changes.c main.c)
target_compile_definitions(library_check PRIVATE _GNU_SOURCE)
target_link_libraries(library_check PRIVATE Transom::transom -pthread)

add_executable(library_static ${PROJECT_SOURCE_DIR}/sdk/examples/track.c)
target_link_libraries(library_static PRIVATE Transom::transom_static)
target_link_options(library_static PRIVATE -static -s)

set_target_properties(library_check library_static PROPERTIES RUNTIME_OUTPUT_DIRECTORY ../..)
