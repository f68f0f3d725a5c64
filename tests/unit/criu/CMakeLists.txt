set(criu ${PROJECT_SOURCE_DIR}/sdk/criu)
transom_unit_test(criu_changes SOURCES changes.c ${criu}/history.c ${criu}/pagemap.c)
target_compile_definitions(criu_changes PRIVATE _GNU_SOURCE)
target_include_directories(criu_changes PRIVATE ${PROJECT_SOURCE_DIR}/sdk/include)
