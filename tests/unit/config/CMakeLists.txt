add_library(config_rig STATIC rig.c)

foreach(test errors properties syntax tool)
    transom_unit_test(config_${test} SOURCES ${test}.c
        LIBRARIES config_rig kernel_images hv_config hv_loader)
endforeach()

# transom-check, with the sanitizers.
add_subdirectory(${PROJECT_SOURCE_DIR}/tools/check check)
add_dependencies(config_tool transom-check)
target_compile_definitions(config_tool PRIVATE CHECKER="$<TARGET_FILE:transom-check>")
