cmake_minimum_required(VERSION 3.25)
project(Transom VERSION 0.1.0 LANGUAGES C)

set(TRANSOM_BUILD "" CACHE STRING "What this folder builds: image, tools or unit")
if(NOT TRANSOM_BUILD MATCHES "^(image|tools|unit)$")
    message(FATAL_ERROR "Choose a preset: cmake --preset image, tools or unit")
endif()

enable_testing()
include(cmake/common.cmake)
include(cmake/${TRANSOM_BUILD}.cmake)

set(folders hv/lib hv/x86 hv/mem hv/config hv/loader hv/emul hv/dev hv/sched hv/vm hv/ooh
    hv/shell)
if(TRANSOM_BUILD STREQUAL "image")
    list(APPEND folders drivers arch/x86 arch/x86/virt boot tests/machine tests/guests tests/bench)
elseif(TRANSOM_BUILD STREQUAL "tools")
    list(APPEND folders tools/check tools/guest tools/qemu sdk tests/system
        tests/bench/tracking)
else()
    foreach(area fake lib mem config loader emul dev sched vm shell criu sdk)
        list(APPEND folders tests/unit/${area})
    endforeach()
endif()
foreach(folder ${folders})
    add_subdirectory(${folder})
endforeach()
