# Settings that every preset shares.

add_compile_options(-g "$<$<COMPILE_LANGUAGE:C>:-std=gnu2x;-Wall;-Wextra;-Werror;-Wshadow;-Wvla>"
    "$<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes;-Wimplicit-fallthrough;-fno-strict-aliasing>"
    "$<$<COMPILE_LANGUAGE:C>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=>")
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(TRANSOM_VERSION="${PROJECT_VERSION}")
add_link_options(-fuse-ld=lld)

# Carries the compiler options of the hypervisor's own code; each preset fills it in.
add_library(hypervisor_options INTERFACE)

# One part of the hypervisor. lld resolves references between archives in any order, so the parts
# do not list each other.
function(transom_library name)
    add_library(${name} STATIC ${ARGN})
    target_link_libraries(${name} PRIVATE hypervisor_options)
endfunction()
