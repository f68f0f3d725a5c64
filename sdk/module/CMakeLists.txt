# Kbuild compiles the module. This only installs its source, in the form that DKMS takes.

set(destination src/transom-${PROJECT_VERSION})
install(DIRECTORY ./ DESTINATION ${destination}
    FILES_MATCHING PATTERN *.c PATTERN *.h PATTERN Kbuild PATTERN dkms.conf)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/guest-abi/transom DESTINATION ${destination}/include)
