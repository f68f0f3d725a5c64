transom_library(hv_loader acpi.c aml.c bzimage.c dsdt.c elf.c entry.c kernel.c loader.c multiboot.c
    plan.c pvh.c)
