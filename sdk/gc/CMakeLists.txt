# The adapter for libgc, as a library and as transom-gc's preload. Neither links libgc.

set(preload_folder lib/transom)

add_library(transom_gc_objects OBJECT enable.c feed.c libgc.c refill.c)
set_target_properties(transom_gc_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(transom_gc_objects PRIVATE ../include)

add_library(transom_gc SHARED $<TARGET_OBJECTS:transom_gc_objects>)
add_library(Transom::gc ALIAS transom_gc)
target_include_directories(transom_gc INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sdk/include> $<INSTALL_INTERFACE:include>)
set_target_properties(transom_gc PROPERTIES OUTPUT_NAME transom-gc EXPORT_NAME gc
    VERSION 1.0.0 SOVERSION 1 INSTALL_RPATH $ORIGIN)

# It cannot just need the library, which would then come after libgc in the search order.
add_library(transom_gc_preload MODULE preload.c $<TARGET_OBJECTS:transom_gc_objects>)
set_target_properties(transom_gc_preload PROPERTIES PREFIX "" OUTPUT_NAME gc-preload
    LIBRARY_OUTPUT_DIRECTORY ${preload_folder} INSTALL_RPATH $ORIGIN/..)

foreach(library transom_gc transom_gc_preload)
    target_link_libraries(${library} PRIVATE Transom::transom)
    # now: a stopped thread may hold the dynamic linker's lock. nodelete: libgc keeps our callback.
    target_link_options(${library} PRIVATE
        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
        LINKER:-z,now,-z,nodelete,-z,defs)
    set_target_properties(${library} PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endforeach()

# The build folder has the layout of an install, so that the program runs from there too.
add_executable(transom-gc main.c)
set_target_properties(transom-gc PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
target_compile_definitions(transom-gc PRIVATE
    PRELOAD_FROM_PROGRAM="../${preload_folder}/$<TARGET_FILE_NAME:transom_gc_preload>")
add_dependencies(transom-gc transom_gc_preload)
add_dependencies(sdk transom-gc transom_gc)

configure_file(transom-gc.pc.in transom-gc.pc @ONLY)

install(TARGETS transom_gc EXPORT Transom LIBRARY DESTINATION lib)
install(TARGETS transom_gc_preload LIBRARY DESTINATION ${preload_folder})
install(TARGETS transom-gc RUNTIME DESTINATION bin)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/transom-gc.pc DESTINATION lib/pkgconfig)
