#include "tests/unit/emul/rig.h"

#include <limits.h>
#include <string.h>

#include "tests/unit/fake/memory.h"

#define TABLE_PAGES 12

struct rig rig;

static enum io_result move_bytes(uint8_t *bytes, unsigned size, bool write, uint64_t *value)
{
    if (rig.reads + rig.writes >= rig.busy_after)
        return IO_BUSY;
    if (write) {
        assert_true(size == 8 || *value >> (size * 8) == 0);
        memcpy(bytes, value, size);
        rig.writes++;
    } else {
        *value = ~0ULL; /* as what no device claims, whatever the size */
        memcpy(value, bytes, size);
        rig.reads++;
    }
    return IO_DONE;
}

static enum io_result access_device(struct emulate_bus *, gpa_t address, unsigned size, bool write,
                                    uint64_t *value)
{
    assert_in_range(address.raw, DEVICE, DEVICE + PAGE_SIZE - size);
    return move_bytes(rig.device + (address.raw - DEVICE), size, write, value);
}

static enum io_result access_port(struct emulate_bus *, uint16_t port, unsigned size, bool write,
                                  uint64_t *value)
{
    assert_int_equal(port, PORT);

    enum io_result result = move_bytes(rig.stream + rig.stream_at, size, write, value);

    rig.stream_at += result == IO_DONE ? size : 0;
    return result;
}

uint64_t rig_peek(uint64_t address, unsigned size)
{
    uint64_t value = 0;

    assert_int_equal(guest_read(rig.bus.memory, gpa(address), &value, size), STATUS_OK);
    return value;
}

void rig_poke(uint64_t address, unsigned size, uint64_t value)
{
    assert_int_equal(guest_write(rig.bus.memory, gpa(address), &value, size), STATUS_OK);
}

uint64_t rig_map(uint64_t linear, uint64_t physical, uint64_t flags)
{
    uint64_t entry = TABLES + field_get(linear, BITS(47, 39)) * 8;

    for (unsigned shift = 30; shift >= 12; shift -= 9) {
        if (!rig_peek(entry, 8)) {
            rig.next_table += PAGE_SIZE;
            assert_true(rig.next_table < TABLES + TABLE_PAGES * PAGE_SIZE);
            rig_poke(entry, 8, rig.next_table | PTE_P | PTE_W | PTE_U);
        }
        entry = align_down(rig_peek(entry, 8), PAGE_SIZE) + (linear >> shift) % 512 * 8;
    }
    rig_poke(entry, 8, physical | flags);
    return entry;
}

static void enter_long_mode(void)
{
    static const uint64_t pages[] = {CODE, CODE + PAGE_SIZE, DATA, DATA + PAGE_SIZE, DEVICE};

    rig.cpu.cr0 |= CR0_PG | CR0_WP;
    rig.cpu.cr3 = rig.next_table = TABLES;
    rig.cpu.cr4 = CR4_PAE;
    rig.cpu.efer = EFER_LME | EFER_LMA | EFER_NXE;
    rig.cpu.segment[SEG_CS].attributes ^= SEGMENT_DB | SEGMENT_L;
    for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
        rig_map(pages[i], pages[i], PTE_P | PTE_W | PTE_U);
}

void rig_init(enum rig_mode mode)
{
    static const uint8_t zeros[TABLES + TABLE_PAGES * PAGE_SIZE];
    static struct stage2 *memory;

    if (!memory)
        memory = fake_guest_memory(RAM_SIZE);
    assert_int_equal(guest_write(memory, gpa(0), zeros, sizeof(zeros)), STATUS_OK);
    rig = (struct rig){
        .cpu = {.rip = CODE, .rflags = RFLAGS_FIXED, .cr0 = mode == REAL_MODE ? 0 : CR0_PE},
        .bus = {.cpu = &rig.cpu,
                .memory = memory,
                .physical_address_bits = 40,
                .mmio = access_device,
                .port = access_port},
        .busy_after = UINT_MAX,
    };
    for (unsigned i = SEG_ES; i <= SEG_GS; i++) {
        rig.cpu.segment[i].limit = mode == REAL_MODE ? UINT16_MAX : UINT32_MAX;
        rig.cpu.segment[i].attributes = (i == SEG_CS ? SEGMENT_TYPE_CODE : SEGMENT_TYPE_DATA) |
                                        SEGMENT_S | SEGMENT_P |
                                        (mode == REAL_MODE ? 0 : SEGMENT_DB);
    }
    if (mode == LONG_MODE)
        enter_long_mode();
}

void rig_set_user_mode(void)
{
    rig.cpu.segment[SEG_SS].attributes |= SEGMENT_DPL;
}

struct emulate_result rig_emulate(struct code code, struct emulate_exit exit)
{
    gpa_t address = gpa(rig.cpu.segment[SEG_CS].base + rig.cpu.rip);

    assert_int_equal(guest_write(rig.bus.memory, address, code.bytes, code.length), STATUS_OK);
    return emulate(&rig.bus, &exit);
}

void assert_done(struct code code, struct emulate_exit exit)
{
    struct emulate_result result = rig_emulate(code, exit);

    assert_int_equal(result.outcome, EMULATE_DONE);
    assert_int_equal(result.length, code.length);
}

struct snapshot {
    struct rig rig;
    uint8_t data[2 * PAGE_SIZE], tables[TABLE_PAGES * PAGE_SIZE];
};

static void take_snapshot(struct snapshot *to)
{
    memcpy(&to->rig, &rig, sizeof(rig));
    assert_int_equal(guest_read(rig.bus.memory, gpa(DATA), to->data, sizeof(to->data)), STATUS_OK);
    assert_int_equal(guest_read(rig.bus.memory, gpa(TABLES), to->tables, sizeof(to->tables)),
                     STATUS_OK);
}

static struct emulate_result emulate_without_effect(struct code code, struct emulate_exit exit)
{
    static struct snapshot before, after;

    take_snapshot(&before);

    struct emulate_result result = rig_emulate(code, exit);

    take_snapshot(&after);
    assert_int_equal(memcmp((uint8_t *)&before, (uint8_t *)&after, sizeof(before)), 0);
    return result;
}

void assert_refused(struct code code, struct emulate_exit exit)
{
    assert_int_equal(emulate_without_effect(code, exit).outcome, EMULATE_REFUSED);
}

void assert_fault(struct code code, struct emulate_exit exit, struct exception exception)
{
    struct emulate_result result = emulate_without_effect(code, exit);

    assert_int_equal(result.outcome, EMULATE_FAULT);
    assert_int_equal(result.exception.vector, exception.vector);
    assert_int_equal(result.exception.error_code, exception.error_code);
    assert_int_equal(result.exception.payload, exception.payload);
}
