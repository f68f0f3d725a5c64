foreach(part allocator guest_ram page_table stage2)
    transom_unit_test(mem_${part} SOURCES ${part}.c LIBRARIES fake_memory fake_mmu)
endforeach()
