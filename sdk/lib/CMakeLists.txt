# libtransom, shared and static, from the same objects.

add_library(transom_objects OBJECT
    error.c
    faults.c
    mappings.c
    memory.c
    method_mprotect.c
    method_pagemap_scan.c
    method_soft_dirty.c
    method_transom.c
    method_userfaultfd.c
    pagemap.c
    proc.c
    ranges.c
    registry.c
    survey.c
    track.c
    uffd.c)
set_target_properties(transom_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(transom_objects PRIVATE ../include)
target_compile_options(transom_objects PRIVATE -fno-semantic-interposition)

add_library(transom SHARED $<TARGET_OBJECTS:transom_objects>)
set_target_properties(transom PROPERTIES VERSION 1.0.0 SOVERSION 1
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libtransom.map)
# now: a collection must not enter the dynamic linker. nodelete: trackers leave handlers behind.
target_link_options(transom PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libtransom.map
    LINKER:-z,now,-z,nodelete,-z,defs)

add_library(transom_static STATIC $<TARGET_OBJECTS:transom_objects>)
set_target_properties(transom_static PROPERTIES OUTPUT_NAME transom)

foreach(library transom transom_static)
    add_library(Transom::${library} ALIAS ${library})
    target_include_directories(${library} INTERFACE
        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sdk/include> $<INSTALL_INTERFACE:include>)
    target_link_libraries(${library} PRIVATE -pthread)
    add_dependencies(sdk ${library})
endforeach()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(TransomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(transom.pc.in transom.pc @ONLY)

install(TARGETS transom transom_static EXPORT Transom
    LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(EXPORT Transom NAMESPACE Transom:: FILE TransomConfig.cmake DESTINATION lib/cmake/Transom)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/TransomConfigVersion.cmake DESTINATION lib/cmake/Transom)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/transom.pc DESTINATION lib/pkgconfig)
