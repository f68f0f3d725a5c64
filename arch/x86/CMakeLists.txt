transom_library(arch_x86
    copy.asm start.asm thunk.asm vectors.asm
    acpi.c alarm.c apic.c backtrace.c descriptors.c exceptions.c fadt.c interrupts.c
    machine_check.c madt.c memory.c mtrr.c numa.c paging.c percpu.c processor.c ranges.c routing.c
    smp.c stacks.c string.c tsc.c wall_clock.c)
