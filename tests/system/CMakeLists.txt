# Programs that the system tests run inside Linux guests.

add_executable(registers programs/registers.c)
target_compile_definitions(registers PRIVATE _GNU_SOURCE)
target_link_options(registers PRIVATE -static -s -pthread)
