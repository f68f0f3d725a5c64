foreach(part containers format log scale state)
    transom_unit_test(lib_${part} SOURCES ${part}.c)
endforeach()
