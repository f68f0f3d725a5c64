add_library(kernel_images STATIC images.c)
add_library(loaded_guest STATIC guest.c)

foreach(test acpi boot refusal)
    transom_unit_test(loader_${test} SOURCES ${test}.c
        LIBRARIES loaded_guest kernel_images hv_loader fake_memory)
endforeach()
