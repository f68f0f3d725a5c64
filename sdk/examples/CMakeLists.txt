# transom-demo, and the example that is installed as source.

add_executable(transom-demo demo.c)
target_link_libraries(transom-demo PRIVATE Transom::transom)
set_target_properties(transom-demo PROPERTIES INSTALL_RPATH $ORIGIN/../lib)

add_executable(track-example track.c)
target_link_libraries(track-example PRIVATE Transom::transom)

add_dependencies(sdk transom-demo track-example)
install(TARGETS transom-demo DESTINATION bin)
install(FILES track.c DESTINATION share/doc/transom/examples)
