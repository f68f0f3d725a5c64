transom_unit_test(emul_decode SOURCES decode.c LIBRARIES hv_emul Zydis)

add_library(emul_rig OBJECT rig.c)
foreach(name firewall native operand repeat walk)
    transom_unit_test(emul_${name} SOURCES ${name}.c LIBRARIES emul_rig hv_emul fake_memory)
endforeach()
target_link_options(emul_firewall PRIVATE LINKER:--wrap=guest_read)
