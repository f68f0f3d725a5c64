transom_library(hv_vm access.c calibration.c clock.c cpuid.c dump.c events.c exits.c
    hypercall.c lapic.c
    lapic_bus.c lapic_timer.c lifecycle.c model.c msr.c parts.c reset.c stats.c vcpu.c vm.c wiring.c)
