/* Each cause allows its own instructions, whatever another vCPU does to the code meanwhile. */
#include "tests/unit/emul/rig.h"

#define CAUSES (EMULATE_CR_WRITE + 1)

/* One for each cause. RAX and RSI point to the device and to data. */
static const struct code allowed[CAUSES] = {
    [EMULATE_MMIO] = BYTES("\x89\x18"),
    [EMULATE_STRING_IO] = BYTES("\x6e"),
    [EMULATE_SKIP_CPUID] = BYTES("\x0f\xa2"),
    [EMULATE_SKIP_HLT] = BYTES("\xf4"),
    [EMULATE_SKIP_RDMSR] = BYTES("\x0f\x32"),
    [EMULATE_SKIP_WRMSR] = BYTES("\x2e\x0f\x30"),
    [EMULATE_SKIP_VMMCALL] = BYTES("\x0f\x01\xd9"),
    [EMULATE_SKIP_XSETBV] = BYTES("\x0f\x01\xd1"),
    [EMULATE_SKIP_CACHE_FLUSH] = BYTES("\x0f\x09"),
    [EMULATE_SKIP_PAUSE] = BYTES("\xf3\x90"),
    [EMULATE_SKIP_RDTSC] = BYTES("\x0f\x31"),
    [EMULATE_CR_WRITE] = BYTES("\x0f\x01\x36"),
};

/* Those whose emulation was exploitable in KVM, as the FWinst thesis lists them. */
static const struct code exploited[] = {
    BYTES("\x0f\x34"),     /* sysenter */
    BYTES("\xff\x28"),     /* jmp far [rax] */
    BYTES("\xcb"),         /* retf */
    BYTES("\x8e\x10"),     /* mov ss, [rax] */
    BYTES("\x0f\xae\x00"), /* fxsave [rax] */
    BYTES("\x0f\xae\x08"), /* fxrstor [rax] */
    BYTES("\x0f\x01\x00"), /* sgdt [rax] */
    BYTES("\x0f\x01\x08"), /* sidt [rax] */
    BYTES("\x0f\xae\x38"), /* clflush [rax] */
    BYTES("\x0f\x1f\x00"), /* nop [rax] */
};

/* The linker sends the emulator's reads of guest memory here. */
enum status __real_guest_read(const struct stage2 *stage2, gpa_t from, void *to, size_t size);
enum status __wrap_guest_read(const struct stage2 *stage2, gpa_t from, void *to, size_t size);

static void (*after_read)(gpa_t from, size_t size);

enum status __wrap_guest_read(const struct stage2 *stage2, gpa_t from, void *to, size_t size)
{
    enum status status = __real_guest_read(stage2, from, to, size);

    if (after_read)
        after_read(from, size);
    return status;
}

static struct emulate_exit exit_for(enum emulate_cause cause)
{
    return (struct emulate_exit){cause, true, gpa(DEVICE), PORT, 1, 0};
}

static void start(enum rig_mode mode)
{
    after_read = NULL;
    rig_init(mode);
    rig.cpu.gpr[RAX] = DEVICE;
    rig.cpu.gpr[RSI] = DATA;
    rig.cpu.gpr[RDX] = PORT;
}

static void instruction_of_one_cause_is_refused_for_every_other(void **)
{
    for (unsigned cause = 0; cause < CAUSES; cause++) {
        start(LONG_MODE);
        for (unsigned other = 0; other < CAUSES; other++) {
            if (other != cause)
                assert_refused(allowed[other], exit_for(cause));
        }
        assert_done(allowed[cause], exit_for(cause));
    }
}

static void instructions_exploited_elsewhere_are_refused_for_every_cause(void **)
{
    start(LONG_MODE);
    for (unsigned cause = 0; cause < CAUSES; cause++) {
        for (size_t i = 0; i < ARRAY_SIZE(exploited); i++)
            assert_refused(exploited[i], exit_for(cause));
    }
}

static void refusal_comes_before_the_operand_is_looked_up(void **)
{
    start(LONG_MODE);
    rig.cpu.gpr[RAX] = UNMAPPED;
    assert_int_equal(rig_emulate(allowed[EMULATE_MMIO], MMIO_WRITE).outcome, EMULATE_FAULT);
    assert_refused(allowed[EMULATE_MMIO], exit_for(EMULATE_STRING_IO));
    assert_refused(allowed[EMULATE_MMIO], MMIO_READ);
    assert_refused(CODE_OF("\xff\x00"), MMIO_WRITE); /* inc dword [rax] */
}

static void swapped_mmio_instruction_must_go_the_same_way_to_the_same_page(void **)
{
    start(LONG_MODE);
    assert_refused(CODE_OF("\x8b\x18"), MMIO_WRITE); /* mov ebx, [rax] */
    assert_refused(CODE_OF("\x39\x18"), MMIO_WRITE); /* cmp [rax], ebx */
    assert_refused(CODE_OF("\x89\x1e"), MMIO_WRITE); /* mov [rsi], ebx */
    rig_map(DEVICE + PAGE_SIZE, PLATFORM_IOAPIC, PTE_P | PTE_W);
    rig.cpu.gpr[RAX] += PAGE_SIZE;
    assert_refused(CODE_OF("\x89\x18"), MMIO_WRITE);
    rig.cpu.gpr[RDI] = DEVICE;
    assert_refused(CODE_OF("\xaa"), MMIO_READ);      /* stosb */
    assert_refused(CODE_OF("\xf3\xaa"), MMIO_WRITE); /* rep stosb, of nothing */
}

static void mmio_exit_never_reaches_ram(void **)
{
    struct emulate_exit exit = MMIO_WRITE;

    start(LONG_MODE);
    exit.address = gpa(DATA);
    assert_refused(CODE_OF("\x89\x06"), exit); /* mov [rsi], eax */
}

static void swapped_string_io_must_have_the_same_port_size_and_direction(void **)
{
    struct emulate_exit exit = exit_for(EMULATE_STRING_IO);

    start(LONG_MODE);
    rig.cpu.gpr[RDI] = DATA;
    assert_refused(CODE_OF("\x6c"), exit); /* insb */
    assert_refused(CODE_OF("\x6f"), exit); /* outsd */
    assert_refused(CODE_OF("\xee"), exit); /* out dx, al */
    exit.port++;
    assert_refused(CODE_OF("\x6e"), exit);
}

static void swapped_control_register_is_refused(void **)
{
    struct emulate_exit exit = {.cause = EMULATE_CR_WRITE, .control_register = 4};

    start(LONG_MODE);
    assert_refused(CODE_OF("\x0f\x22\xc0"), exit); /* mov cr0, rax */
    assert_refused(CODE_OF("\x0f\x20\xe0"), exit); /* mov rax, cr4 */
    assert_refused(CODE_OF("\x0f\x06"), exit);     /* clts */
    assert_refused(CODE_OF("\x0f\x01\x36"), exit); /* lmsw [rsi] */
}

static void overwrite_code_once_read(gpa_t from, size_t size)
{
    for (uint64_t at = from.raw; at < from.raw + size && at < DATA; at++)
        rig_poke(at, 1, 0xcb);
}

static void code_that_changes_during_the_fetch_runs_as_it_was_checked(void **)
{
    struct code store = BYTES("\xc7\x40\x04\x11\x22\x33\x44"); /* mov dword [rax + 4], imm */

    for (unsigned in_first_page = 1; in_first_page <= store.length; in_first_page++) {
        start(LONG_MODE);
        rig.cpu.rip = CODE + PAGE_SIZE - in_first_page;
        after_read = overwrite_code_once_read;
        assert_done(store, MMIO_WRITE);
        assert_memory_equal(rig.device + 4, "\x11\x22\x33\x44", 4);
        assert_int_equal(rig_peek(rig.cpu.rip, 1), 0xcb);
    }
}

static void randomize(uint64_t *seed)
{
    static const uint64_t places[] = {DEVICE, DEVICE + PAGE_SIZE, DATA, DATA + PAGE_SIZE, 0, PORT};
    struct segment *segment = &rig.cpu.segment[random_below(seed, SEG_GS + 1)];

    for (unsigned gpr = 0; gpr < GPRS; gpr++) {
        uint64_t place = places[random_below(seed, ARRAY_SIZE(places))];

        rig.cpu.gpr[gpr] = place - (random_below(seed, 4) ? 0 : random_below(seed, 8));
    }
    rig.cpu.gpr[random_below(seed, GPRS)] = random_next(seed);
    rig.cpu.rflags = random_next(seed);
    if (segment != &rig.cpu.segment[SEG_CS] && random_below(seed, 8) == 0)
        *segment = (struct segment){random_next(seed), random_next(seed), random_next(seed), 0};
    rig.stream_at = rig.reads = rig.writes = 0;
}

static void random_code_and_state_change_nothing_unless_they_succeed(void **)
{
    unsigned outcomes[EMULATE_REFUSED + 1] = {0};
    uint64_t seed = 1;

    for (unsigned i = 0; i < 100000; i++) {
        uint64_t bytes[] = {random_next(&seed), random_next(&seed)};
        struct emulate_exit exit = exit_for(i % 2 ? EMULATE_MMIO : random_below(&seed, CAUSES));
        struct cpu_state before;

        if (i % 200 == 0)
            start(random_below(&seed, LONG_MODE + 1));
        if (i % 8 == 1)
            bytes[0] = (bytes[0] & ~0xffULL) | 0xf3; /* rep */
        randomize(&seed);
        exit.write = random_below(&seed, 2);
        before = rig.cpu;

        struct emulate_result result = rig_emulate((struct code){(char *)bytes, 15}, exit);

        outcomes[result.outcome]++;
        if (result.outcome == EMULATE_FAULT || result.outcome == EMULATE_REFUSED) {
            assert_memory_equal(before.gpr, rig.cpu.gpr, sizeof(before.gpr));
            assert_int_equal(before.rflags, rig.cpu.rflags);
            assert_int_equal(rig.reads + rig.writes, 0);
        }
        assert_int_equal(before.rip, rig.cpu.rip);
    }
    for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++)
        assert_true(outcomes[i] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instruction_of_one_cause_is_refused_for_every_other),
        cmocka_unit_test(instructions_exploited_elsewhere_are_refused_for_every_cause),
        cmocka_unit_test(refusal_comes_before_the_operand_is_looked_up),
        cmocka_unit_test(swapped_mmio_instruction_must_go_the_same_way_to_the_same_page),
        cmocka_unit_test(mmio_exit_never_reaches_ram),
        cmocka_unit_test(swapped_string_io_must_have_the_same_port_size_and_direction),
        cmocka_unit_test(swapped_control_register_is_refused),
        cmocka_unit_test(code_that_changes_during_the_fetch_runs_as_it_was_checked),
        cmocka_unit_test(random_code_and_state_change_nothing_unless_they_succeed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
