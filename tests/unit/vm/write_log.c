/* The guest's log and the host's meter, over processors that keep stale dirty bits and permissions.
 */
#include <string.h>

#include "guest-abi/transom/abi.h"
#include "guest-abi/transom/log.h"
#include "tests/unit/vm/rig.h"

#define VCPUS    3
#define MEMORY   (8 * MIB)
#define FIELDS   0x10000 /* a page for each vCPU */
#define REQUESTS 0x20000
#define RING     0x30000
#define ENTRIES  4096
#define AREA     (3 * MIB) /* it ends in its third frame */
#define PAGES    1024

static struct vm *vm;
static uint64_t tail;
static uint64_t access_address;
static enum fake_access access_kind;
static bool access_passed;

static void put(uint64_t address, uint64_t value)
{
    guest_write_unlogged(vm->memory, gpa(address), &value, sizeof(value));
}

static uint64_t get(uint64_t address)
{
    uint64_t value;

    assert_int_equal(guest_read(vm->memory, gpa(address), &value, sizeof(value)), STATUS_OK);
    return value;
}

static uint64_t field(unsigned index, unsigned number)
{
    return FIELDS + index * PAGE_SIZE + number * sizeof(uint64_t);
}

static enum exit_action hypercall_from_ring_0(struct vcpu *vcpu)
{
    return exit_hypercall(vcpu, 0);
}

static int64_t hypercall(unsigned index, uint32_t number)
{
    vm->vcpus[index]->cpu.gpr[RAX] = number;
    assert_true(guest_exit(vm->vcpus[index], EXIT_HYPERCALL, hypercall_from_ring_0));
    return vm->vcpus[index]->cpu.gpr[RAX];
}

static void open_log(void)
{
    put(field(0, TRANSOM_FIELD_LOG_ADDRESS), RING);
    put(field(0, TRANSOM_FIELD_LOG_ENTRIES), ENTRIES);
    assert_int_equal(hypercall(0, TRANSOM_CALL_LOG_OPEN), 0);
    tail = 0;
}

static void boot(bool pml, bool small_code_pages)
{
    backend.stage2.logs_writes = pml;
    backend.stage2.small_code_pages = small_code_pages;
    rig_add_vm(VCPUS)->memory = MEMORY;
    rig_boot();
    vm = vm_at(0);
    apic_send(vm->vcpus[0], 0, ICR_MODE(APIC_STARTUP) | ICR_SHORTHAND(APIC_TO_OTHERS));
    for (unsigned i = 0; i < VCPUS; i++) {
        vm->vcpus[i]->cpu.gpr[RBX] = TRANSOM_ABI_VERSION;
        vm->vcpus[i]->cpu.gpr[RCX] = field(i, 0);
        assert_int_equal(hypercall(i, TRANSOM_CALL_FIELDS_ATTACH), TRANSOM_FIELDS_IN_PAGE);
    }
    open_log();
}

static void prepare_update(unsigned index, uint64_t command, uint64_t request)
{
    put(REQUESTS, request);
    put(field(index, TRANSOM_FIELD_LOG_TAIL), tail);
    put(field(index, TRANSOM_FIELD_LOG_COMMAND), command);
    put(field(index, TRANSOM_FIELD_REQUEST_ADDRESS), REQUESTS);
    put(field(index, TRANSOM_FIELD_REQUEST_COUNT), request != 0);
}

/* Returns LOG_STATE. */
static uint64_t update(unsigned index, uint64_t command, uint64_t request)
{
    prepare_update(index, command, request);
    assert_int_equal(hypercall(index, TRANSOM_CALL_LOG_UPDATE), 0);
    return get(field(index, TRANSOM_FIELD_LOG_STATE));
}

static uint64_t request_for(unsigned operation, unsigned first, unsigned count)
{
    return (AREA + first * PAGE_SIZE) | operation | TRANSOM_REQUEST_PAGES(count);
}

static void try_access(struct fake_vcpu *fake)
{
    hpa_t target;

    access_passed = fake_mmu_translate(fake->mmu, gpa(access_address), access_kind, &target);
}

static enum exit_action fault(struct vcpu *vcpu)
{
    return exit_memory(vcpu, (struct memory_exit){.address = gpa(access_address),
                                                  .write = access_kind == FAKE_WRITE,
                                                  .fetch = access_kind == FAKE_FETCH});
}

static void touch(unsigned index, unsigned page, enum fake_access kind)
{
    access_address = AREA + page * PAGE_SIZE + 8;
    access_kind = kind;
    for (unsigned faults = 0;; faults++) {
        rig_step((struct fake_step){.vcpu = vm->vcpus[index], .in_guest = try_access});
        if (access_passed)
            return;
        assert_true(faults < 3);
        guest_exit(vm->vcpus[index], EXIT_MMIO, fault);
    }
}

/* What each watcher is owed. */
static struct {
    bool watched[PAGES], for_guest[PAGES], for_host[PAGES];
    bool metering;
} owed;

static void note_write(unsigned page)
{
    owed.for_guest[page] |= owed.watched[page];
    owed.for_host[page] = true;
}

static void collect_and_compare(unsigned index)
{
    bool reported[PAGES] = {0};

    assert_int_equal(update(index, TRANSOM_LOG_COLLECT, 0), TRANSOM_LOG_IS_OPEN);
    for (uint64_t end = get(field(index, TRANSOM_FIELD_LOG_END)); tail < end; tail++)
        reported[(get(RING + tail % ENTRIES * sizeof(uint64_t)) - AREA) / PAGE_SIZE] = true;
    assert_memory_equal(reported, owed.for_guest, sizeof(reported));
    memset(owed.for_guest, 0, sizeof(owed.for_guest));
}

static void read_meter_and_compare(void)
{
    uint64_t pages = 0;

    for (unsigned page = 0; page < PAGES; page++)
        pages += owed.for_host[page];
    assert_string_equal(rig_order(vm, ORDER_METER_ON), "");
    /* Beside the area, only the fields, the request and the ring are written. */
    if (owed.metering)
        assert_in_range(vm->meter.pages, pages, pages + VCPUS + 3);
    memset(owed.for_host, 0, sizeof(owed.for_host));
    owed.metering = true;
}

static void change_watch(uint64_t *seed, unsigned index, bool watch)
{
    unsigned first = random_below(seed, PAGES);
    unsigned most = MIN(PAGES - first, TRANSOM_REQUEST_MOST_PAGES);
    unsigned count = random_below(seed, 2) ? most : 1 + random_below(seed, most);

    update(index, 0,
           request_for(watch ? TRANSOM_REQUEST_WATCH : TRANSOM_REQUEST_UNWATCH, first, count));
    memset(&owed.watched[first], watch, count);
}

static void do_something(uint64_t *seed)
{
    unsigned index = random_below(seed, VCPUS), choice = random_below(seed, 100);
    /* Few pages, so that their translations are often still cached. */
    unsigned page = random_below(seed, 16) * (PAGES / 16);

    if (choice < 50) {
        touch(index, page, FAKE_WRITE);
        note_write(page);
    } else if (choice < 60) {
        touch(index, page, choice % 2 ? FAKE_READ : FAKE_FETCH);
    } else if (choice < 65) {
        assert_int_equal(guest_write(vm->memory, gpa(AREA + page * PAGE_SIZE), seed, 1), STATUS_OK);
        note_write(page);
    } else if (choice < 77) {
        change_watch(seed, index, choice % 2);
    } else if (choice < 92) {
        collect_and_compare(index);
    } else if (choice < 97) {
        read_meter_and_compare();
    } else {
        assert_string_equal(rig_order(vm, choice < 99 ? ORDER_METER_OFF : ORDER_REBUILD), "");
        owed.metering &= choice == 99;
    }
}

static void run_randomly(bool pml, bool small_code_pages)
{
    uint64_t seed = 2 * pml + small_code_pages;

    memset(&owed, 0, sizeof(owed));
    boot(pml, small_code_pages);

    uint64_t held = vm->account.bytes;

    for (unsigned i = 0; i < 3000; i++)
        do_something(&seed);
    assert_string_equal(rig_order(vm, ORDER_METER_OFF), "");
    assert_int_equal(hypercall(1, TRANSOM_CALL_LOG_CLOSE), 0);
    assert_int_equal(watch_count(vm->memory), 0);
    if (!small_code_pages)
        assert_int_equal(vm->account.bytes, held);
}

static void watchers_miss_no_write(void **)
{
    run_randomly(true, false);
}

static void watchers_miss_no_write_without_pml(void **)
{
    run_randomly(false, false);
}

static void watchers_miss_no_write_among_small_code_pages(void **)
{
    run_randomly(true, true);
}

/* A vCPU that runs on a CPU of its own, between any two steps of the others, and writes one page.
 */
static struct {
    struct stage2_user user;
    struct fake_mmu mmu;
    bool quiet;
} rival;

static void ignore_kick(struct stage2_user *)
{
}

static void run_rival(void)
{
    hpa_t target;

    if (stage2_enter(vm->memory, &rival.user)) {
        watch_fire(vm->memory, rival.mmu.log, rival.mmu.logged);
        rival.mmu.logged = 0;
        fake_mmu_flush(&rival.mmu);
    }
    assert_true(rival.quiet || fake_mmu_translate(&rival.mmu, gpa(AREA), FAKE_WRITE, &target));
}

static void start_rival(void)
{
    rival.user.kick = ignore_kick;
    rival.quiet = false;
    fake_mmu_init(&rival.mmu, STAGE2_EPT, stage2_root(vm->memory));
    rival.mmu.logs_writes = true;
    stage2_attach(vm->memory, &rival.user);
    fake_host.on_interrupt_window = run_rival;
}

static void stop_rival(void)
{
    fake_host.on_interrupt_window = NULL;
    stage2_detach(vm->memory, &rival.user);
}

/* It writes all through one call, and once more after it. */
static void running_vcpu_that_has_cached_a_dirty_page_logs_its_next_write(void **)
{
    boot(true, false);
    start_rival();
    update(0, 0, request_for(TRANSOM_REQUEST_WATCH, 0, 1));
    update(0, TRANSOM_LOG_COLLECT, 0);
    assert_int_equal(get(field(0, TRANSOM_FIELD_LOG_END)), 1);
    run_rival();
    rival.quiet = true;
    update(0, TRANSOM_LOG_COLLECT, 0);
    assert_int_equal(get(field(0, TRANSOM_FIELD_LOG_END)), 2);
    stop_rival();
}

static void meter_waits_for_a_running_vcpu_to_flush(void **)
{
    boot(true, false);
    start_rival();
    fake_host.on_interrupt_window = NULL;
    assert_true(vm_give_order(vm, ORDER_METER_ON));
    while (vm->meter.phase != METER_FLUSH) {
        run_rival();
        rig_round();
    }
    for (unsigned i = 0; i < 20; i++)
        rig_round();
    assert_int_equal(vm->order, ORDER_METER_ON);
    fake_host.on_interrupt_window = run_rival;
    rig_settle();
    rival.quiet = true;
    rig_order(vm, ORDER_METER_ON);
    assert_int_equal(vm->meter.pages, 1);
    stop_rival();
}

static uint64_t most_held;

static void run_rival_seldom(void)
{
    static unsigned steps;

    most_held = MAX(most_held, vm->account.bytes);
    if (++steps % 50 == 0)
        run_rival();
}

static void splitting_and_joining_beside_a_slow_vcpu_piles_up_no_tables(void **)
{
    const unsigned count = 4000;

    boot(true, false);
    start_rival();
    run_rival();
    fake_host.on_interrupt_window = run_rival_seldom;
    prepare_update(0, 0, 0);
    for (unsigned i = 0; i < count; i++)
        put(REQUESTS + i * sizeof(uint64_t),
            request_for(i % 2 ? TRANSOM_REQUEST_UNWATCH : TRANSOM_REQUEST_WATCH, 0, 1));
    put(field(0, TRANSOM_FIELD_REQUEST_COUNT), count);
    assert_int_equal(hypercall(0, TRANSOM_CALL_LOG_UPDATE), 0);
    assert_in_range(most_held - vm->account.bytes, PAGE_SIZE, 64 * PAGE_SIZE);
    stop_rival();
}

static void page_without_a_table_is_refused_and_can_be_asked_for_again(void **)
{
    uint64_t request = request_for(TRANSOM_REQUEST_WATCH, 0, 1);

    boot(true, false);
    rig.allocations_left = 0;
    assert_int_equal(update(0, 0, request), TRANSOM_LOG_IS_OPEN | TRANSOM_LOG_REFUSED);
    assert_int_equal(update(0, 0, request), TRANSOM_LOG_IS_OPEN);
    assert_int_equal(watch_count(vm->memory), 1);
}

static void meter_without_tables_says_so_and_keeps_none(void **)
{
    boot(true, false);

    uint64_t held = vm->account.bytes;

    rig.allocations_left = 2;
    assert_non_null(strstr(rig_order(vm, ORDER_METER_ON), "no memory"));
    assert_false(vm->meter.on);
    assert_int_equal(vm->account.bytes, held);
}

static enum exit_action call_and_be_parked(struct vcpu *vcpu)
{
    enum exit_action action = exit_hypercall(vcpu, 0);

    assert_true(vm_give_order(vm, ORDER_PAUSE));
    vcpu_request_self(vcpu, VCPU_PARK);
    return action;
}

static void unfinished_call_keeps_others_out_and_survives_a_rebuild(void **)
{
    boot(true, false);
    prepare_update(1, 0, request_for(TRANSOM_REQUEST_WATCH, 0, 5));
    vm->vcpus[1]->cpu.gpr[RAX] = TRANSOM_CALL_LOG_UPDATE;
    guest_exit(vm->vcpus[1], EXIT_HYPERCALL, call_and_be_parked);
    assert_string_equal(rig_order(vm, ORDER_REBUILD), "");
    assert_int_equal(watch_count(vm->memory), 0);
    assert_int_equal(write_log_close(vm->vcpus[0]), TRANSOM_ERROR_BUSY);
    assert_string_equal(rig_order(vm, ORDER_RESUME), "");
    assert_int_equal(get(field(1, TRANSOM_FIELD_LOG_WATCHED)), 5);
    assert_int_equal(hypercall(0, TRANSOM_CALL_LOG_CLOSE), 0);
}

static void reboot_closes_the_log_and_joins_the_frames(void **)
{
    boot(true, false);
    update(0, 0, request_for(TRANSOM_REQUEST_WATCH, 0, 512));
    guest_out(vm->vcpus[0], PLATFORM_RESET_PORT, 1, PLATFORM_RESET_VALUE);
    assert_non_null(strstr(rig.log, "rebooted"));
    assert_int_equal(watch_count(vm->memory), 0);
    assert_int_equal(vm->write_log.entries, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(watchers_miss_no_write),
        RIG_TEST(watchers_miss_no_write_without_pml),
        RIG_TEST(watchers_miss_no_write_among_small_code_pages),
        RIG_TEST(running_vcpu_that_has_cached_a_dirty_page_logs_its_next_write),
        RIG_TEST(meter_waits_for_a_running_vcpu_to_flush),
        RIG_TEST(splitting_and_joining_beside_a_slow_vcpu_piles_up_no_tables),
        RIG_TEST(page_without_a_table_is_refused_and_can_be_asked_for_again),
        RIG_TEST(meter_without_tables_says_so_and_keeps_none),
        RIG_TEST(unfinished_call_keeps_others_out_and_survives_a_rebuild),
        RIG_TEST(reboot_closes_the_log_and_joins_the_frames),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
