transom_unit_test(vm_speculation SOURCES speculation.c LIBRARIES hv_x86)

add_library(vm_rig OBJECT guest.c rig.c)
target_link_libraries(vm_rig PUBLIC fake_backend)
target_link_options(vm_rig PUBLIC -Wl,--wrap=heap_alloc,--wrap=heap_free)

foreach(part events exits lapic lapic_bus lapic_timer lifecycle model msr rebuild write_log)
    transom_unit_test(vm_${part} SOURCES ${part}.c LIBRARIES vm_rig)
endforeach()
transom_unit_test(vm_commands SOURCES commands.c LIBRARIES vm_rig hv_shell hv_x86)
