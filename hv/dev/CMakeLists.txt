transom_library(hv_dev board.c bus.c ioapic.c pci.c pic.c pit.c power.c rtc.c uart.c)
