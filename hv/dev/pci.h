/* PCI bus 0, its host bridge at 00:00.0, and the two ways into configuration space.
 *
 * The owner serializes all calls. */
#pragma once

#include "hv/lib/state.h"

#define PCI_ADDRESS_PORT 0xcf8
#define PCI_DATA_PORT    0xcfc
#define PCI_LAST_PORT    0xcff

struct pci {
    uint32_t address; /* CONFIG_ADDRESS */
    uint16_t bridge_command;
};

extern const struct state_table pci_state;

void pci_init(struct pci *pci);

/* The address port takes only 32 bits, and the data ports what fits in them. Other accesses
 * between PCI_ADDRESS_PORT and PCI_LAST_PORT are for other devices, such as the reset port. */
static inline bool pci_claims_port(uint16_t port, unsigned size)
{
    return port == PCI_ADDRESS_PORT ? size == sizeof(uint32_t)
                                    : port >= PCI_DATA_PORT && port + size - 1 <= PCI_LAST_PORT;
}

uint32_t pci_read_port(const struct pci *pci, uint16_t port, unsigned size);
void pci_write_port(struct pci *pci, uint16_t port, unsigned size, uint32_t value);

/* `offset` counts from the start of the ECAM. The access lies within one aligned 32-bit word. */
uint32_t pci_read_config(const struct pci *pci, uint32_t offset, unsigned size);
void pci_write_config(struct pci *pci, uint32_t offset, unsigned size, uint32_t value);
