/* Fetching the instruction, and finding its operands. */
#include <string.h>

#include "hv/emul/walk.h"
#include "tests/unit/emul/rig.h"

#define LOAD  CODE_OF("\x8b\x18") /* mov ebx, [rax] */
#define STORE CODE_OF("\x89\x18") /* mov [rax], ebx */
#define CPUID CODE_OF("\x0f\xa2")

#define SKIP_CPUID ((struct emulate_exit){.cause = EMULATE_SKIP_CPUID})
#define GP         ((struct exception){.vector = VECTOR_GP})

#define SECOND_PAGE (CODE + PAGE_SIZE)

static void start(enum rig_mode mode)
{
    rig_init(mode);
    for (size_t i = 0; i < sizeof(rig.device); i++)
        rig.device[i] = i;
    rig.cpu.gpr[RAX] = DEVICE;
}

static void assert_loads_from(struct code code, uint8_t offset)
{
    assert_done(code, MMIO_READ);
    assert_int_equal((uint8_t)rig.cpu.gpr[RBX], offset);
}

static void fetch_follows_the_tables_into_the_next_page(void **)
{
    start(LONG_MODE);
    rig.cpu.rip = SECOND_PAGE - 1;
    rig_map(SECOND_PAGE, DATA, PTE_P);
    assert_refused(CPUID, SKIP_CPUID);
    rig_poke(DATA, 1, 0xa2);
    assert_done(CPUID, SKIP_CPUID);
}

static void fetch_needs_the_next_page_only_if_the_instruction_reaches_it(void **)
{
    start(LONG_MODE);
    rig_map(SECOND_PAGE, 0, 0);
    rig.cpu.rip = SECOND_PAGE - 2;
    assert_done(CPUID, SKIP_CPUID);
    rig.cpu.rip++;
    assert_fault(CPUID, SKIP_CPUID, (struct exception){VECTOR_PF, PF_FETCH, SECOND_PAGE});
    rig_map(SECOND_PAGE, SECOND_PAGE, PTE_P | PTE_NX);
    assert_fault(CPUID, SKIP_CPUID,
                 (struct exception){VECTOR_PF, PF_FETCH | PF_PRESENT, SECOND_PAGE});
}

static void code_and_tables_outside_ram_are_refused(void **)
{
    start(LONG_MODE);
    rig_map(CODE, DEVICE, PTE_P);
    assert_refused(CPUID, SKIP_CPUID);
    rig.cpu.cr3 = DEVICE;
    assert_refused(CPUID, SKIP_CPUID);
}

static void instruction_has_at_most_15_bytes(void **)
{
    char bytes[16];

    start(LONG_MODE);
    memset(bytes, 0x2e, sizeof(bytes));
    bytes[14] = 0x0f;
    bytes[15] = 0xa2;
    assert_done((struct code){bytes + 1, 15}, SKIP_CPUID);
    assert_fault((struct code){bytes, 16}, SKIP_CPUID, GP);
}

static void fetch_obeys_the_base_and_limit_of_cs(void **)
{
    start(REAL_MODE);
    rig.cpu.segment[SEG_CS].base = 0x80000;
    rig.cpu.rip = 0xfffe;
    assert_done(CPUID, SKIP_CPUID);
    rig.cpu.rip++;
    assert_fault(CPUID, SKIP_CPUID, GP);
    start(PROTECTED_MODE);
    rig.cpu.segment[SEG_CS].limit = CODE;
    assert_fault(CPUID, SKIP_CPUID, GP);
}

static void address_is_base_plus_scaled_index_plus_displacement(void **)
{
    start(LONG_MODE);
    rig.cpu.gpr[R9] = 5;
    assert_loads_from(CODE_OF("\x42\x8b\x5c\xc8\xfc"), 36); /* mov ebx, [rax + r9 * 8 - 4] */
    assert_done(CODE_OF("\xa0\x07\x00\xe0\xfe\0\0\0\0"), MMIO_READ); /* mov al, [DEVICE + 7] */
    assert_int_equal(rig.cpu.gpr[RAX], DEVICE + 7);
}

static void rip_relative_address_counts_from_after_the_immediate(void **)
{
    start(LONG_MODE);
    rig_map(SECOND_PAGE, DEVICE, PTE_P | PTE_W);
    assert_done(CODE_OF("\xc6\x05\x00\x10\x00\x00\xaa"), MMIO_WRITE); /* mov byte [rip + 4096] */
    assert_int_equal(rig.device[7], 0xaa);
}

static void offsets_wrap_at_the_address_size(void **)
{
    start(LONG_MODE);
    rig.cpu.gpr[RAX] |= BIT(40);
    assert_loads_from(CODE_OF("\x67\x8b\x58\x09"), 9); /* mov ebx, [eax + 9] */
    start(REAL_MODE);
    rig.cpu.segment[SEG_SS].base = DEVICE;
    rig.cpu.gpr[RBP] = 0xffff;
    rig.cpu.gpr[RSI] = 4;
    assert_loads_from(CODE_OF("\x8b\x1a"), 3); /* mov bx, [bp + si] */
    start(PROTECTED_MODE);
    rig.cpu.segment[SEG_DS].base = DEVICE + MIB;
    rig.cpu.gpr[RAX] = (uint32_t)(5 - MIB);
    assert_loads_from(LOAD, 5);
}

static void only_fs_and_gs_have_a_base_in_64_bit_code(void **)
{
    start(LONG_MODE);
    rig.cpu.segment[SEG_DS] = (struct segment){.base = 1, .attributes = SEGMENT_UNUSABLE};
    rig.cpu.segment[SEG_FS].base = 2;
    rig.cpu.segment[SEG_GS].base = 3;
    assert_loads_from(LOAD, 0);
    assert_loads_from(CODE_OF("\x64\x8b\x18"), 2);
    assert_loads_from(CODE_OF("\x65\x8b\x18"), 3);
    rig.cpu.segment[SEG_CS].attributes ^= SEGMENT_L | SEGMENT_DB;
    assert_fault(LOAD, MMIO_READ, GP);
}

static void address_that_is_not_canonical_faults(void **)
{
    start(LONG_MODE);
    rig.cpu.gpr[RAX] = rig.cpu.gpr[RSP] = BIT(47) - 2;
    assert_fault(LOAD, MMIO_READ, GP);
    assert_fault(CODE_OF("\x8b\x1c\x24"), MMIO_READ, (struct exception){.vector = VECTOR_SS});
}

static void limit_covers_the_whole_operand_in_either_direction(void **)
{
    struct segment *ds = &rig.cpu.segment[SEG_DS];

    start(PROTECTED_MODE);
    ds->limit = DEVICE + 3;
    assert_done(LOAD, MMIO_READ);
    ds->limit--;
    assert_fault(LOAD, MMIO_READ, GP);
    ds->attributes |= BIT(2); /* expands down */
    ds->limit = DEVICE;
    assert_fault(LOAD, MMIO_READ, GP);
    ds->limit--;
    assert_done(LOAD, MMIO_READ);
    ds->attributes &= ~SEGMENT_DB;
    assert_fault(LOAD, MMIO_READ, GP);
}

static void segment_types_count_only_in_protected_mode(void **)
{
    start(PROTECTED_MODE);
    assert_done(CODE_OF("\x2e\x8b\x18"), MMIO_READ);
    assert_fault(CODE_OF("\x2e\x89\x18"), MMIO_WRITE, GP);
    rig.cpu.segment[SEG_CS].attributes &= ~BIT(1); /* not readable */
    assert_fault(CODE_OF("\x2e\x8b\x18"), MMIO_READ, GP);
    rig.cpu.segment[SEG_DS].attributes &= ~BIT(1); /* not writable */
    assert_done(LOAD, MMIO_READ);
    assert_fault(STORE, MMIO_WRITE, GP);
    rig.cpu.cr0 &= ~CR0_PE;
    assert_done(STORE, MMIO_WRITE);
}

static void alignment_is_checked_only_for_a_user_who_asks(void **)
{
    start(LONG_MODE);
    rig.cpu.gpr[RAX] += 2;
    rig.cpu.cr0 |= CR0_AM;
    rig.cpu.rflags |= RFLAGS_AC;
    assert_done(LOAD, MMIO_READ);
    rig_set_user_mode();
    assert_fault(LOAD, MMIO_READ, (struct exception){.vector = VECTOR_AC});
    rig.cpu.rflags &= ~RFLAGS_AC;
    assert_done(LOAD, MMIO_READ);
}

static void user_cannot_reach_a_device_that_only_the_kernel_maps(void **)
{
    start(LONG_MODE);
    rig_map(DEVICE, DEVICE, PTE_P | PTE_W);
    rig_set_user_mode();
    assert_fault(STORE, MMIO_WRITE,
                 (struct exception){VECTOR_PF, PF_PRESENT | PF_WRITE | PF_USER, DEVICE});
}

static void read_modify_write_needs_write_access_before_it_reads(void **)
{
    start(LONG_MODE);
    rig_map(DEVICE, DEVICE, PTE_P);
    assert_fault(CODE_OF("\x09\x18"), MMIO_READ, /* or [rax], ebx */
                 (struct exception){VECTOR_PF, PF_PRESENT | PF_WRITE, DEVICE});
}

static void access_is_made_once_and_marks_the_page(void **)
{
    start(LONG_MODE);

    uint64_t entry = rig_map(DEVICE, DEVICE, PTE_P | PTE_W);

    assert_done(CODE_OF("\x39\x18"), MMIO_READ); /* cmp [rax], ebx */
    assert_int_equal(rig_peek(entry, 1), PTE_P | PTE_W | PTE_A);
    rig.cpu.segment[SEG_ES].selector = 0x1234;
    assert_done(CODE_OF("\x48\x8c\x00"), MMIO_WRITE); /* mov [rax], es */
    assert_memory_equal(rig.device, "\x34\x12\x02", 3);
    assert_int_equal(rig_peek(entry, 1), PTE_P | PTE_W | PTE_A | PTE_D);
    assert_int_equal(rig.reads, 1);
    assert_int_equal(rig.writes, 1);
}

static void device_access_that_crosses_a_page_is_refused(void **)
{
    start(LONG_MODE);
    rig_map(DEVICE - PAGE_SIZE, DATA, PTE_P | PTE_W);
    rig_map(DEVICE + PAGE_SIZE, DATA, PTE_P | PTE_W);
    rig.cpu.gpr[RAX] = DEVICE - 2;
    assert_refused(STORE, MMIO_WRITE);
    rig.cpu.gpr[RAX] += PAGE_SIZE;
    assert_refused(STORE, MMIO_WRITE);
}

static void busy_device_leaves_registers_and_flags_for_another_try(void **)
{
    for (unsigned accesses = 0; accesses < 2; accesses++) {
        start(LONG_MODE);
        rig.busy_after = accesses;
        assert_int_equal(rig_emulate(CODE_OF("\x87\x18"), MMIO_WRITE).outcome, EMULATE_AGAIN);
        rig.reads = 0;
        assert_int_equal(rig_emulate(CODE_OF("\x21\x18"), MMIO_WRITE).outcome, EMULATE_AGAIN);
        assert_int_equal(rig.cpu.gpr[RBX], 0);
        assert_int_equal(rig.cpu.rflags, RFLAGS_FIXED);
    }
}

static uint64_t value_for_cr(struct code code, unsigned number)
{
    struct emulate_exit exit = {.cause = EMULATE_CR_WRITE, .control_register = number};

    assert_done(code, exit);
    return rig_emulate(code, exit).value;
}

static void mov_to_cr_takes_as_many_bits_as_the_mode_has(void **)
{
    start(LONG_MODE);
    rig.cpu.gpr[R9] = 0x1122334455667788;
    assert_int_equal(value_for_cr(CODE_OF("\x41\x0f\x22\xe1"), 4), 0x1122334455667788);
    assert_int_equal(value_for_cr(CODE_OF("\x45\x0f\x22\xc1"), 8), 0x1122334455667788);
    assert_int_equal(rig.cpu.cr4, CR4_PAE);
    start(REAL_MODE);
    rig.cpu.gpr[RCX] = 0x1122334455667788;
    assert_int_equal(value_for_cr(CODE_OF("\x0f\x22\xc1"), 0), 0x55667788);
}

static void clts_and_lmsw_change_only_their_bits_and_never_clear_pe(void **)
{
    start(PROTECTED_MODE);
    rig.cpu.cr0 = CR0_PE | CR0_TS | CR0_NE;
    assert_int_equal(value_for_cr(CODE_OF("\x0f\x06"), 0), CR0_PE | CR0_NE);
    rig_poke(DATA, 2, 0xffd0 | CR0_EM);
    rig.cpu.gpr[RSI] = DATA;
    assert_int_equal(value_for_cr(CODE_OF("\x0f\x01\x36"), 0), CR0_PE | CR0_EM | CR0_NE);
    assert_refused(CODE_OF("\x0f\x01\x30"), (struct emulate_exit){.cause = EMULATE_CR_WRITE});
    start(REAL_MODE);
    rig.cpu.gpr[RCX] = CR0_PE;
    assert_int_equal(value_for_cr(CODE_OF("\x0f\x01\xf1"), 0), CR0_PE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fetch_follows_the_tables_into_the_next_page),
        cmocka_unit_test(fetch_needs_the_next_page_only_if_the_instruction_reaches_it),
        cmocka_unit_test(code_and_tables_outside_ram_are_refused),
        cmocka_unit_test(instruction_has_at_most_15_bytes),
        cmocka_unit_test(fetch_obeys_the_base_and_limit_of_cs),
        cmocka_unit_test(address_is_base_plus_scaled_index_plus_displacement),
        cmocka_unit_test(rip_relative_address_counts_from_after_the_immediate),
        cmocka_unit_test(offsets_wrap_at_the_address_size),
        cmocka_unit_test(only_fs_and_gs_have_a_base_in_64_bit_code),
        cmocka_unit_test(address_that_is_not_canonical_faults),
        cmocka_unit_test(limit_covers_the_whole_operand_in_either_direction),
        cmocka_unit_test(segment_types_count_only_in_protected_mode),
        cmocka_unit_test(alignment_is_checked_only_for_a_user_who_asks),
        cmocka_unit_test(user_cannot_reach_a_device_that_only_the_kernel_maps),
        cmocka_unit_test(read_modify_write_needs_write_access_before_it_reads),
        cmocka_unit_test(access_is_made_once_and_marks_the_page),
        cmocka_unit_test(device_access_that_crosses_a_page_is_refused),
        cmocka_unit_test(busy_device_leaves_registers_and_flags_for_another_try),
        cmocka_unit_test(mov_to_cr_takes_as_many_bits_as_the_mode_has),
        cmocka_unit_test(clts_and_lmsw_change_only_their_bits_and_never_clear_pe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
