# Programs that the system tests run inside Linux guests.

add_executable(registers programs/registers.c)
target_compile_definitions(registers PRIVATE _GNU_SOURCE)
target_link_options(registers PRIVATE -static -s -pthread)
add_subdirectory(programs/gc)
add_subdirectory(programs/tracking)

add_executable(criu_workload programs/criu_workload.c)
target_compile_definitions(criu_workload PRIVATE _GNU_SOURCE)

add_library(criu_withhold MODULE programs/criu_withhold.c)
set_target_properties(criu_withhold PROPERTIES PREFIX "" SUFFIX "")
target_compile_definitions(criu_withhold PRIVATE _GNU_SOURCE)
target_include_directories(criu_withhold PRIVATE ${PROJECT_SOURCE_DIR}/sdk/include)
add_subdirectory(programs/library)

add_executable(module_check programs/module_check.c)
target_compile_definitions(module_check PRIVATE _GNU_SOURCE)
