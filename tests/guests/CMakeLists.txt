# Small kernels that test a hypervisor from the inside. They also boot on a bare machine.

add_library(guest_options INTERFACE)
set(options -O2 -ffreestanding -nostdlibinc -fno-pie -mgeneral-regs-only -mno-red-zone
    -fno-stack-protector -fno-asynchronous-unwind-tables)
target_compile_options(guest_options INTERFACE "$<$<COMPILE_LANGUAGE:C>:${options}>")

add_library(guest_runtime STATIC
    runtime/acpi.c runtime/apic.c runtime/boot.c runtime/check.c runtime/clock.c runtime/console.c
    runtime/paging.c runtime/smp.c runtime/string.c runtime/transom.c runtime/trap.c
    runtime/multiboot.asm runtime/pvh.asm runtime/start.asm runtime/vectors.asm)
target_link_libraries(guest_runtime PUBLIC guest_options)

add_custom_target(guests ALL)

# transom_guest(NAME [PVH] SOURCE...) builds NAME.elf in the current folder, as part of `guests`.
# The 64-bit ELF file, for debuggers, is the target guest_NAME.
function(transom_guest name)
    cmake_parse_arguments(PARSE_ARGV 1 guest "PVH" "" "")
    # The entry symbol draws its protocol's header, and no other, out of the library. Multiboot
    # loaders take only 32-bit ELF files.
    if(guest_PVH)
        set(entry pvh_entry)
        set(format elf64-x86-64)
    else()
        set(entry multiboot_entry)
        set(format elf32-i386)
    endif()

    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/runtime/guest.ld)
    add_executable(guest_${name} ${guest_UNPARSED_ARGUMENTS})
    target_link_libraries(guest_${name} PRIVATE guest_runtime)
    target_link_options(guest_${name} PRIVATE -nostdlib -static
        LINKER:-T,${script},-e,${entry},--build-id=none)
    set_target_properties(guest_${name} PROPERTIES LINK_DEPENDS ${script} LINKER_LANGUAGE C)
    add_custom_command(TARGET guest_${name} POST_BUILD BYPRODUCTS ${name}.elf
        COMMAND ${CMAKE_OBJCOPY} --strip-all -O ${format} $<TARGET_FILE:guest_${name}> ${name}.elf)
    add_dependencies(guests guest_${name})
endfunction()

foreach(name apic census chipset cpuid debug emulation ending events hello msr platform scan swap
        timer write_log xsave)
    transom_guest(${name} ${name}.c)
endforeach()
transom_guest(platform_pvh PVH platform.c)
transom_guest(hostile hostile/main.c hostile/garbage.c hostile/legacy.asm)
transom_guest(steady steady/main.c steady/state.c)
