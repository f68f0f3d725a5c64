transom_image(machine_tests acpi.c boot.c console.c cpus.c fatal.c main.c memory.c support.c time.c)

# Each test_ function of boots.py is a test.
set(boots ${CMAKE_CURRENT_SOURCE_DIR}/boots.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${boots})
file(STRINGS ${boots} definitions REGEX "^def test_")
foreach(definition ${definitions})
    string(REGEX REPLACE "^def test_([a-z0-9_]+).*" "\\1" name ${definition})
    add_test(NAME ${name}
        COMMAND Python3::Interpreter -B ${boots} ${PROJECT_BINARY_DIR}/machine_tests.elf ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tools)
endforeach()
