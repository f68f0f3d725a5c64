# transom-criu, the library that it loads into CRIU, and the keeper that this library starts.

# Static, since it runs for every dump, and loading libc was most of its work.
add_executable(transom-criu main.c)
target_link_options(transom-criu PRIVATE -static -Wl,--gc-sections)

add_library(criu-preload MODULE connect.c marks.c pagemap.c preload.c stream.c target.c)
set_target_properties(criu-preload PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
target_include_directories(criu-preload PRIVATE ../include)

add_executable(criu-keeper history.c keeper.c stream.c)
set_target_properties(criu-keeper PROPERTIES INSTALL_RPATH $ORIGIN/..)
target_link_libraries(criu-keeper PRIVATE Transom::transom)

add_dependencies(sdk transom-criu criu-preload criu-keeper)
install(TARGETS transom-criu DESTINATION bin)
install(TARGETS criu-preload criu-keeper DESTINATION lib/transom)
