#include "hv/dev/pci.h"

#include "hv/dev/lanes.h"

#define ADDRESS_REGISTER BITS(7, 2)
#define ADDRESS_FUNCTION BITS(23, 8) /* with the bus and the device */
#define ADDRESS_ENABLE   BIT(31)

#define ECAM_REGISTER BITS(11, 2)
#define ECAM_FUNCTION BITS(27, 12)

#define CONFIG_ID      0x00
#define CONFIG_COMMAND 0x04 /* and the status */
#define CONFIG_CLASS   0x08 /* and the revision */

#define COMMAND_MEMORY     BIT(1)
#define COMMAND_BUS_MASTER BIT(2)
#define COMMAND_PARITY     BIT(6)
#define COMMAND_SERR       BIT(8)

/* Red Hat's ID for a generic virtual host bridge. A real chipset's would make Linux look for that
 * chipset's registers, the ECAM's base among them, instead of believing the MCFG. */
#define BRIDGE_FUNCTION 0
#define BRIDGE_VENDOR   0x1b36
#define BRIDGE_DEVICE   0x0008
#define BRIDGE_CLASS    0x060000

static const struct state_field pci_fields[] = {
    STATE_INTEGER(struct pci, address),
    STATE_INTEGER(struct pci, bridge_command),
};
const struct state_table pci_state = STATE_TABLE("pci", pci_fields);

static uint32_t bridge_read(const struct pci *pci, unsigned offset)
{
    switch (offset) {
    case CONFIG_ID:
        return BRIDGE_DEVICE << 16 | BRIDGE_VENDOR;
    case CONFIG_COMMAND:
        return pci->bridge_command | COMMAND_MEMORY | COMMAND_BUS_MASTER;
    case CONFIG_CLASS:
        return BRIDGE_CLASS << 8;
    default:
        return 0;
    }
}

uint32_t pci_read_config(const struct pci *pci, uint32_t offset, unsigned size)
{
    bool present = field_get(offset, ECAM_FUNCTION) == BRIDGE_FUNCTION;

    return lanes_get(present ? bridge_read(pci, offset & ECAM_REGISTER) : UINT32_MAX, offset, size);
}

void pci_write_config(struct pci *pci, uint32_t offset, unsigned size, uint32_t value)
{
    if (field_get(offset, ECAM_FUNCTION) != BRIDGE_FUNCTION ||
        (offset & ECAM_REGISTER) != CONFIG_COMMAND)
        return;
    pci->bridge_command =
        lanes_set(pci->bridge_command, offset, size, value) & (COMMAND_PARITY | COMMAND_SERR);
}

/* Where in the ECAM a data port leads. */
static uint32_t addressed_offset(const struct pci *pci, uint16_t port)
{
    return field_make(field_get(pci->address, ADDRESS_FUNCTION), ECAM_FUNCTION) |
           (pci->address & ADDRESS_REGISTER) | (port - PCI_DATA_PORT);
}

uint32_t pci_read_port(const struct pci *pci, uint16_t port, unsigned size)
{
    if (port == PCI_ADDRESS_PORT)
        return pci->address;
    if (!(pci->address & ADDRESS_ENABLE))
        return all_ones(size);
    return pci_read_config(pci, addressed_offset(pci, port), size);
}

void pci_write_port(struct pci *pci, uint16_t port, unsigned size, uint32_t value)
{
    if (port == PCI_ADDRESS_PORT)
        pci->address = value & (ADDRESS_ENABLE | ADDRESS_FUNCTION | ADDRESS_REGISTER);
    else if (pci->address & ADDRESS_ENABLE)
        pci_write_config(pci, addressed_offset(pci, port), size, value);
}

void pci_init(struct pci *pci)
{
    *pci = (struct pci){0};
}
