transom_library(arch_virt mitigations.c registers.c virt.c
    ../svm/entry.asm ../svm/exits.c ../svm/run.c ../svm/setup.c ../svm/state.c
    ../vmx/entry.asm ../vmx/exits.c ../vmx/ooh.c ../vmx/run.c
    ../vmx/setup.c ../vmx/state.c)
set_source_files_properties(../svm/entry.asm ../vmx/entry.asm PROPERTIES
    OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/guest.inc)
