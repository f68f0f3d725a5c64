# All of booting but boot_hypervisor(), which the test image replaces.
transom_library(boot entry.asm fitness.asm arguments.c main.c modules.c multiboot2.c power.c)

find_package(Python3 REQUIRED COMPONENTS Interpreter GLOBAL)

# transom_image(NAME SOURCE...) builds NAME.elf, which boots, in the top build folder. NAME.debug,
# beside it, is for debuggers.
function(transom_image name)
    set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE hypervisor_options boot arch_x86 drivers)
    target_link_libraries(${name} PRIVATE hv_lib hv_mem hv_config hv_loader)
    target_link_options(${name} PRIVATE -O2 -flto -nostdlib -static-pie
        LINKER:-T,${folder}/image.ld,--gc-sections,--build-id=none,--hash-style=gnu
        LINKER:-z,norelro,-z,rodynamic)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C SUFFIX .debug
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
        LINK_DEPENDS "${folder}/image.ld;${folder}/finish_image.py")
    add_custom_command(TARGET ${name} POST_BUILD BYPRODUCTS ${PROJECT_BINARY_DIR}/${name}.elf
        COMMAND Python3::Interpreter ${folder}/finish_image.py $<TARGET_FILE:${name}>
            ${PROJECT_BINARY_DIR}/${name}.elf)
endfunction()

transom_image(transom hypervisor.c)
target_link_libraries(transom PRIVATE hv_x86 hv_emul hv_dev hv_sched hv_vm hv_ooh hv_shell
    arch_virt)
