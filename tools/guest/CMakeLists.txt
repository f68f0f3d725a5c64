# Programs for the launcher's initramfs images. Those have no C library, and loading them is slow.

add_custom_target(guest-programs)
foreach(program init agent event)
    add_executable(transom-${program} ${program}.c)
    target_compile_definitions(transom-${program} PRIVATE _GNU_SOURCE)
    target_link_options(transom-${program} PRIVATE -static -s -Wl,--gc-sections)
    add_dependencies(guest-programs transom-${program})
endforeach()
