# hv/ and its tests on Linux, under ASan and UBSan.

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(-O1 -fno-omit-frame-pointer ${sanitizers})
add_link_options(${sanitizers})

function(transom_unit_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
    add_executable(${name} ${test_SOURCES})
    target_link_libraries(${name} PRIVATE ${test_LIBRARIES} hv_lib fake_panic cmocka)
    add_test(NAME ${name} COMMAND ${name})
endfunction()
