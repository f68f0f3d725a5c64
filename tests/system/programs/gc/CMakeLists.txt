# The programs of test_gc.py: one stress test, linked in each way that the adapter must cope with.

add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR}/sdk/include)

add_library(gc_stress_parts OBJECT mutator.c tamper.c)
set_target_properties(gc_stress_parts PROPERTIES POSITION_INDEPENDENT_CODE ON)

function(gc_stress name)
    add_executable(${name} main.c)
    target_link_libraries(${name} PRIVATE gc_stress_parts ${ARGN})
    target_link_options(${name} PRIVATE LINKER:--export-dynamic-symbol=transom_track_collect)
    add_dependencies(gc_programs ${name})
endfunction()

add_library(gc_plug_in MODULE main.c)
target_link_libraries(gc_plug_in PRIVATE gc_stress_parts gc)
add_executable(gc_host host.c)
add_executable(gc_host_static host.c)
target_link_options(gc_host_static PRIVATE -static)

add_custom_target(gc_programs DEPENDS transom-gc gc_plug_in gc_host gc_host_static)

gc_stress(gc_stress gc)
gc_stress(gc_stress_static_libgc -l:libgc.a)
gc_stress(gc_stress_linked Transom::gc gc)
gc_stress(gc_stress_misordered gc Transom::gc)
target_compile_definitions(gc_stress_linked PRIVATE LINKED)
target_compile_definitions(gc_stress_misordered PRIVATE LINKED)
