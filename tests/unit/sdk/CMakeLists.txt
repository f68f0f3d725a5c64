set(lib ${PROJECT_SOURCE_DIR}/sdk/lib)
transom_unit_test(sdk_ranges SOURCES ranges.c ${lib}/error.c ${lib}/memory.c ${lib}/ranges.c)
target_compile_definitions(sdk_ranges PRIVATE _GNU_SOURCE)
target_include_directories(sdk_ranges PRIVATE ${PROJECT_SOURCE_DIR}/sdk/include)
