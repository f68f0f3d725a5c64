/* The string instructions. */
#include "hv/emul/repeat.h"

#include <string.h>

#include "tests/unit/emul/rig.h"

#define REP_OUTSB CODE_OF("\xf3\x6e")
#define REP_INSW  CODE_OF("\xf3\x66\x6d")
#define REP_STOSD CODE_OF("\xf3\xab")
#define REP_MOVSW CODE_OF("\xf3\x66\xa5")

#define DATA_END (DATA + 2 * PAGE_SIZE)
#define LETTERS  0x6867666564636261 /* abcdefgh */

static struct emulate_exit port_exit(bool write, unsigned size)
{
    return (struct emulate_exit){EMULATE_STRING_IO, write, .port = PORT, .size = size};
}

static void start(enum rig_mode mode, uint64_t source, uint64_t destination, uint64_t count)
{
    rig_init(mode);
    rig_poke(DATA, 8, LETTERS);
    rig.cpu.gpr[RDX] = 0xabcd0000 | PORT;
    rig.cpu.gpr[RSI] = source;
    rig.cpu.gpr[RDI] = destination;
    rig.cpu.gpr[RCX] = count;
}

static void assert_counters(uint64_t source, uint64_t destination, uint64_t count)
{
    assert_int_equal(rig.cpu.gpr[RSI], source);
    assert_int_equal(rig.cpu.gpr[RDI], destination);
    assert_int_equal(rig.cpu.gpr[RCX], count);
}

static void assert_again(struct code code, struct emulate_exit exit, bool iterated)
{
    struct emulate_result result = rig_emulate(code, exit);

    assert_int_equal(result.outcome, EMULATE_AGAIN);
    assert_int_equal(result.iterated, iterated);
}

static void outs_sends_memory_to_the_port(void **)
{
    start(LONG_MODE, DATA, 0, 5);
    assert_done(REP_OUTSB, port_exit(true, 1));
    assert_string_equal((char *)rig.stream, "abcde");
    assert_counters(DATA + 5, 0, 0);
}

static void without_rep_one_element_moves_and_the_count_stays(void **)
{
    start(LONG_MODE, DATA, 0, 5);
    assert_done(CODE_OF("\x6f"), port_exit(true, 4));
    assert_string_equal((char *)rig.stream, "abcd");
    assert_counters(DATA + 4, 0, 5);
}

static void count_of_zero_touches_nothing(void **)
{
    start(LONG_MODE, UNMAPPED, 0, 0);
    assert_done(REP_OUTSB, port_exit(true, 1));
    assert_int_equal(rig.writes, 0);
}

static void ins_goes_down_when_df_is_set(void **)
{
    start(LONG_MODE, 0, DATA + 4, 2);
    rig.cpu.rflags |= RFLAGS_DF;
    strcpy((char *)rig.stream, "1234");
    assert_done(REP_INSW, port_exit(false, 2));
    assert_int_equal(rig_peek(DATA, 8), 0x6867323134336261);
    assert_counters(0, DATA, 0);
}

static void segment_prefix_moves_the_source_but_not_the_destination(void **)
{
    start(PROTECTED_MODE, 2, 0, 0);
    rig.cpu.segment[SEG_FS].base = DATA;
    rig.cpu.segment[SEG_ES].base = DEVICE;
    assert_done(CODE_OF("\x64\xa5"), MMIO_WRITE);
    assert_string_equal((char *)rig.device, "cdef");
}

static void counters_have_the_address_size(void **)
{
    start(REAL_MODE, 0x1234ffff, 0, 0x56780002);
    rig.cpu.segment[SEG_DS].base = DATA;
    assert_done(REP_OUTSB, port_exit(true, 1));
    assert_int_equal(rig.stream[1], 'a');
    assert_counters(0x12340001, 0, 0x56780000);
    start(LONG_MODE, BIT(40) | DATA, 0, BIT(40) | 1);
    assert_done(CODE_OF("\x67\xf3\x6e"), port_exit(true, 1));
    assert_counters(DATA + 1, 0, 0);
}

static void huge_count_does_one_batch_for_each_exit(void **)
{
    start(LONG_MODE, 0, DEVICE, UINT64_MAX);
    rig.cpu.gpr[RAX] = LETTERS;
    assert_again(REP_STOSD, MMIO_WRITE, true);
    assert_int_equal(rig.writes, REPEAT_BATCH);
    assert_memory_equal(rig.device + 4 * REPEAT_BATCH - 4, "abcd\0", 5);
    assert_counters(0, DEVICE + 4 * REPEAT_BATCH, UINT64_MAX - REPEAT_BATCH);
    rig.cpu.gpr[RCX] = REPEAT_BATCH;
    assert_done(REP_STOSD, MMIO_WRITE);
}

static void single_stepping_stops_after_each_iteration(void **)
{
    start(LONG_MODE, DATA, 0, 2);
    rig.cpu.rflags |= RFLAGS_TF;
    assert_again(REP_OUTSB, port_exit(true, 1), true);
    assert_done(REP_OUTSB, port_exit(true, 1));
    assert_string_equal((char *)rig.stream, "ab");
}

static void busy_port_neither_loses_nor_repeats_a_byte(void **)
{
    start(LONG_MODE, DATA, 0, 8);
    rig.busy_after = 3;
    assert_again(REP_OUTSB, port_exit(true, 1), true);
    assert_again(REP_OUTSB, port_exit(true, 1), false);
    rig.busy_after = 8;
    assert_done(REP_OUTSB, port_exit(true, 1));
    assert_string_equal((char *)rig.stream, "abcdefgh");
}

static void fault_keeps_earlier_iterations_and_reads_no_more_from_the_port(void **)
{
    start(LONG_MODE, 0, DATA_END - 5, 9);
    assert_again(REP_INSW, port_exit(false, 2), true);
    assert_fault(REP_INSW, port_exit(false, 2), (struct exception){VECTOR_PF, PF_WRITE, DATA_END});
    assert_int_equal(rig.reads, 2);
    assert_counters(0, DATA_END - 1, 7);
}

static void element_in_ram_may_cross_into_a_distant_page(void **)
{
    start(LONG_MODE, DEVICE, DATA_END - 1, 1);

    uint64_t entry = rig_map(DATA_END, DATA, PTE_P | PTE_W);

    strcpy((char *)rig.device, "12");
    assert_done(REP_MOVSW, MMIO_READ);
    assert_int_equal(rig_peek(DATA_END - 1, 2), '1');
    assert_int_equal(rig_peek(DATA, 2), 'b' << 8 | '2');
    assert_true(rig_peek(entry, 1) & PTE_D);
}

static void repetition_stops_at_the_end_of_the_page_that_exited(void **)
{
    start(LONG_MODE, DATA, DEVICE + PAGE_SIZE - 4, 4);
    rig_map(DEVICE + PAGE_SIZE, DEVICE + PAGE_SIZE, PTE_P | PTE_W);
    assert_again(REP_MOVSW, MMIO_WRITE, true);
    assert_memory_equal(rig.device + PAGE_SIZE - 4, "abcd", 4);
    assert_counters(DATA + 4, DEVICE + PAGE_SIZE, 2);
}

static void transfer_between_two_devices_is_refused(void **)
{
    start(LONG_MODE, DEVICE, DEVICE + 8, 1);
    assert_refused(REP_MOVSW, MMIO_READ);
    assert_refused(REP_MOVSW, MMIO_WRITE);
    assert_refused(REP_OUTSB, port_exit(true, 1));
    assert_refused(REP_INSW, port_exit(false, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outs_sends_memory_to_the_port),
        cmocka_unit_test(without_rep_one_element_moves_and_the_count_stays),
        cmocka_unit_test(count_of_zero_touches_nothing),
        cmocka_unit_test(ins_goes_down_when_df_is_set),
        cmocka_unit_test(segment_prefix_moves_the_source_but_not_the_destination),
        cmocka_unit_test(counters_have_the_address_size),
        cmocka_unit_test(huge_count_does_one_batch_for_each_exit),
        cmocka_unit_test(single_stepping_stops_after_each_iteration),
        cmocka_unit_test(busy_port_neither_loses_nor_repeats_a_byte),
        cmocka_unit_test(fault_keeps_earlier_iterations_and_reads_no_more_from_the_port),
        cmocka_unit_test(element_in_ram_may_cross_into_a_distant_page),
        cmocka_unit_test(repetition_stops_at_the_end_of_the_page_that_exited),
        cmocka_unit_test(transfer_between_two_devices_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
