# What a guest's programs build on. The target `sdk` builds all of it, and
# `cmake --install BUILD --component sdk --prefix PREFIX` installs it. The install can be moved.

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME sdk)
add_compile_definitions(_GNU_SOURCE)
add_custom_target(sdk)

install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY man/ DESTINATION share/man/man1 FILES_MATCHING PATTERN *.1)
install(DIRECTORY man/ DESTINATION share/man/man3 FILES_MATCHING PATTERN *.3)

add_subdirectory(lib)
add_subdirectory(examples)
add_subdirectory(module)
add_subdirectory(gc)
add_subdirectory(criu)
