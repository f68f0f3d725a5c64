add_library(dev_rig STATIC rig.c)
foreach(part board ioapic pci pic pit power rtc uart)
    transom_unit_test(dev_${part} SOURCES test_${part}.c LIBRARIES dev_rig hv_dev)
endforeach()
