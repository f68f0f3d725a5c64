/*
 * The fields and the log of written pages, with good and hostile values. It needs two CPUs and 16M.
 *
 * With `serve=yes` it runs no tests. For each key it writes the next `pages=N` watched pages, and
 * on `c` it collects and prints "collected N".
 */
#include "tests/guests/runtime/guest.h"
#include "tests/guests/runtime/transom.h"

/* It starts in the middle of a frame, so that runs of 512 cross into the next. */
#define AREA        (9 * MIB)
#define PAGES       1536
#define ENTRIES     4096
#define RACE_ROUNDS 60
#define RACE_PAGES  64

static ALIGNED(PAGE_SIZE) volatile uint64_t ring[ENTRIES];
static uint64_t entries, tail;
static bool reported[PAGES];

static volatile uint64_t *page(unsigned index)
{
    return (volatile uint64_t *)(AREA + index * PAGE_SIZE);
}

static uint64_t state(void)
{
    return field_read(TRANSOM_FIELD_LOG_STATE);
}

static void request(uint64_t what)
{
    EXPECT_EQ(log_update(tail, 0, &what, 1), 0);
}

static void watch_area(void)
{
    for (unsigned first = 0; first < PAGES; first += TRANSOM_REQUEST_MOST_PAGES)
        request(WATCH(page(first), TRANSOM_REQUEST_MOST_PAGES));
    EXPECT_EQ(state(), TRANSOM_LOG_IS_OPEN);
}

static void reopen(uint64_t size)
{
    transom_call(TRANSOM_CALL_LOG_CLOSE, 0, 0);
    EXPECT_EQ(log_open(ring, size), 0);
    entries = size;
    tail = 0;
    watch_area();
}

/* Fills in `reported`, and returns the number of entries. */
static unsigned collect(void)
{
    uint64_t start = tail;

    EXPECT_EQ(log_update(tail, TRANSOM_LOG_COLLECT, NULL, 0), 0);
    memset(reported, 0, sizeof(reported));
    for (uint64_t end = field_read(TRANSOM_FIELD_LOG_END); tail < end; tail++) {
        uint64_t offset = ring[tail % entries] - AREA;

        if (offset < PAGES * PAGE_SIZE && EXPECT_EQ(offset % PAGE_SIZE, 0))
            reported[offset / PAGE_SIZE] = true;
    }
    return tail - start;
}

static void write_pages(unsigned first, unsigned count, unsigned stride)
{
    for (unsigned i = 0; i < count; i++)
        *page(first + i * stride) += 1;
}

static unsigned vmread_fault(uint64_t encoding)
{
    asm volatile(TRY("vmread %0, %%rax")::"r"(encoding) : "rax", "memory", "cc");
    return trap_take_fault().vector;
}

static unsigned vmwrite_fault(uint64_t encoding)
{
    return FAULT_OF("vmwrite %0, %0", "r"(encoding)).vector;
}

static void nothing_works_before_attaching(void)
{
    EXPECT(transom_has(TRANSOM_FEATURE_FIELDS) && transom_has(TRANSOM_FEATURE_LOG));
    EXPECT_EQ(vmread_fault(TRANSOM_FIELD_ENCODING(0)), VECTOR_UD);
    EXPECT_EQ(transom_call(TRANSOM_CALL_LOG_OPEN, 0, 0), TRANSOM_ERROR_INVALID);
    EXPECT_EQ(transom_call(TRANSOM_CALL_FIELDS_DETACH, 0, 0), TRANSOM_ERROR_INVALID);
}

static void attach_refuses_bad_versions_and_pages(void)
{
    const uint64_t versions[] = {0, TRANSOM_ABI_VERSION + 1, (TRANSOM_ABI_MAJOR + 1) << 16};
    const uint64_t pages[] = {AREA + 8, UNMAPPED_ADDRESS, BIT(48) + AREA, -PAGE_SIZE};

    for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
        EXPECT_EQ(transom_call(TRANSOM_CALL_FIELDS_ATTACH, versions[i], AREA),
                  TRANSOM_ERROR_VERSION);
    for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
        EXPECT_EQ(transom_call(TRANSOM_CALL_FIELDS_ATTACH, TRANSOM_ABI_VERSION, pages[i]),
                  TRANSOM_ERROR_BAD_ADDRESS);
}

static void use_own_fields(void)
{
    fields_attach();
    for (unsigned field = 0; field < TRANSOM_FIELDS; field++)
        EXPECT_EQ(field_read(field), 0);
    field_write(TRANSOM_FIELD_LOG_TAIL, BIT(63) + smp_index());
}

static void check_own_fields(void)
{
    EXPECT_EQ(field_read(TRANSOM_FIELD_LOG_TAIL), BIT(63) + smp_index());
}

static void each_cpu_has_fields_of_its_own(void)
{
    smp_call_each(use_own_fields);
    smp_call_each(check_own_fields);
}

/* Every encoding that the bitmaps cover and that names a field of the manual's, and beyond. */
static void only_the_abis_fields_can_be_reached(void)
{
    bool shadow = transom_has(TRANSOM_FEATURE_SHADOW_VMCS);

    for (uint64_t kind = 0; kind <= 0x8000; kind += 0x400) {
        for (uint64_t encoding = kind; encoding < kind + 0x40; encoding++) {
            uint64_t offset = encoding - TRANSOM_FIELD_ENCODING(0);
            uint64_t field = shadow && offset % 2 == 0 ? offset / 2 : UINT64_MAX;

            EXPECT_EQ(vmread_fault(encoding), field < TRANSOM_FIELDS ? NO_FAULT : VECTOR_UD);
            EXPECT_EQ(vmwrite_fault(encoding),
                      field < TRANSOM_REQUEST_FIELDS ? NO_FAULT : VECTOR_UD);
        }
    }
    trap_enter_user();

    unsigned from_user = vmread_fault(TRANSOM_FIELD_ENCODING(0));

    trap_leave_user();
    EXPECT_EQ(from_user, shadow ? VECTOR_GP : VECTOR_UD);
}

static void open_refuses_bad_rings(void)
{
    const uint64_t sizes[] = {0, 256, 513, 2ULL * TRANSOM_LOG_MOST_ENTRIES, BIT(61)};
    const uint64_t places[] = {AREA + 8, UNMAPPED_ADDRESS, boot_low_ram_end() - PAGE_SIZE,
                               -PAGE_SIZE};

    EXPECT_EQ(log_update(0, 0, NULL, 0), TRANSOM_ERROR_INVALID);
    EXPECT_EQ(transom_call(TRANSOM_CALL_LOG_CLOSE, 0, 0), TRANSOM_ERROR_INVALID);
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        EXPECT_EQ(log_open(ring, sizes[i]), TRANSOM_ERROR_INVALID);
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        EXPECT_EQ(log_open((void *)places[i], ENTRIES), TRANSOM_ERROR_BAD_ADDRESS);
    EXPECT_EQ(log_open(ring, ENTRIES), 0);
    EXPECT_EQ(log_open(ring, ENTRIES), TRANSOM_ERROR_INVALID);
}

static void each_written_page_is_logged_once_in_each_round(void)
{
    reopen(ENTRIES);
    EXPECT_EQ(field_read(TRANSOM_FIELD_LOG_WATCHED), PAGES);
    /* More than the CPU's own log holds, and round the ring. */
    for (unsigned round = 0; round < 5; round++) {
        unsigned stride = round % 3 + 1;
        uint64_t written = field_read(TRANSOM_FIELD_LOG_WRITTEN);

        write_pages(0, PAGES / stride, stride);
        write_pages(0, PAGES / stride, stride);
        EXPECT_EQ(collect(), PAGES / stride);
        EXPECT_EQ(field_read(TRANSOM_FIELD_LOG_WRITTEN) - written, PAGES / stride);
        for (unsigned i = 0; i < PAGES; i++)
            EXPECT_EQ(reported[i], i % stride == 0);
    }
}

static void reads_and_unwatched_pages_are_not_logged(void)
{
    request(UNWATCH(page(250), 10));
    EXPECT_EQ(field_read(TRANSOM_FIELD_LOG_WATCHED), PAGES - 10);
    for (unsigned i = 0; i < PAGES; i++)
        (void)*page(i);
    write_pages(249, 12, 1);
    *page(PAGES) = 1;
    EXPECT_EQ(collect(), 2);
    EXPECT(reported[249] && reported[260]);
}

static void write_across_two_pages_logs_both(void)
{
    asm volatile("movq $-1, -4(%0)" ::"r"(page(8)) : "memory");
    EXPECT_EQ(collect(), 2);
    EXPECT(reported[7] && reported[8]);
}

static void write_by_the_hypervisor_is_logged(void)
{
    volatile uint64_t *to = page(5);

    asm volatile("insb" : "+D"(to) : "d"(COM1 + UART_SCRATCH) : "memory");
    EXPECT_EQ(collect(), 1);
    EXPECT(reported[5]);
}

static void full_ring_says_so_once_and_watching_again_recovers(void)
{
    reopen(TRANSOM_LOG_FEWEST_ENTRIES);
    write_pages(0, TRANSOM_LOG_FEWEST_ENTRIES + 1, 1);
    EXPECT_EQ(collect(), TRANSOM_LOG_FEWEST_ENTRIES);
    EXPECT_EQ(state(), TRANSOM_LOG_IS_OPEN | TRANSOM_LOG_OVERFLOWED);
    watch_area();
    write_pages(1, TRANSOM_LOG_FEWEST_ENTRIES, 1);
    EXPECT_EQ(collect(), TRANSOM_LOG_FEWEST_ENTRIES);
    EXPECT_EQ(state(), TRANSOM_LOG_IS_OPEN);
}

static void update_refuses_bad_indexes_and_lists(void)
{
    request(WATCH(page(0), 1));
    EXPECT_EQ(log_update(tail - 1, 0, NULL, 0), TRANSOM_ERROR_INVALID);
    EXPECT_EQ(log_update(tail + 1, 0, NULL, 0), TRANSOM_ERROR_INVALID);
    EXPECT_EQ(log_update(tail, BIT(1), NULL, 0), TRANSOM_ERROR_INVALID);
    EXPECT_EQ(log_update(tail, 0, ring, BIT(61)), TRANSOM_ERROR_INVALID);
    EXPECT_EQ(log_update(tail, 0, (char *)ring + 4, 1), TRANSOM_ERROR_BAD_ADDRESS);
    EXPECT_EQ(log_update(tail, 0, (void *)UNMAPPED_ADDRESS, 1), TRANSOM_ERROR_BAD_ADDRESS);
    EXPECT_EQ(log_update(tail, 0, (void *)-8ULL, 2), TRANSOM_ERROR_BAD_ADDRESS);
}

static void bad_requests_are_refused(void)
{
    const uint64_t requests[] = {AREA, AREA | TRANSOM_REQUEST_OPERATION, WATCH(UNMAPPED_ADDRESS, 1),
                                 WATCH(BIT(48) + AREA, 1),
                                 WATCH(boot_low_ram_end() - PAGE_SIZE, 2)};

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        request(requests[i]);
        EXPECT_EQ(state(), TRANSOM_LOG_IS_OPEN | TRANSOM_LOG_REFUSED);
    }
}

/* Its code, stack, page tables, ring and fields, with rubbish in the ring. */
static void guest_that_watches_all_of_itself_runs_on(void)
{
    reopen(ENTRIES);
    for (uint64_t frame = 0; frame < boot_low_ram_end(); frame += 2 * MIB)
        request(WATCH(frame, TRANSOM_REQUEST_MOST_PAGES));
    for (unsigned round = 0; round < 3; round++) {
        write_pages(0, 600, 1);
        for (unsigned i = 0; i < ENTRIES; i++)
            ring[i] = (i + round) * 0xd1342543de82ef95 >> (i % 64);
        EXPECT_EQ(log_update(tail, TRANSOM_LOG_COLLECT, NULL, 0), 0);
        EXPECT(field_read(TRANSOM_FIELD_LOG_END) > tail);
        tail = field_read(TRANSOM_FIELD_LOG_END);
    }
}

static _Atomic bool racing;
static _Atomic uint64_t finished[RACE_PAGES];

static void keep_writing(void)
{
    for (uint64_t turn = 1; racing; turn++) {
        unsigned index = (turn * 0x9e3779b97f4a7c15) >> 58;

        *page(index) = turn;
        finished[index] = turn;
        for (unsigned i = 0; i < turn % 509; i++)
            asm volatile("");
    }
}

/* A copy that takes the reported pages after each collection holds every write made before it. */
static void copy_keeps_up_with_another_cpus_writes(void)
{
    uint64_t copy[RACE_PAGES] = {0}, due[RACE_PAGES];

    for (unsigned i = 0; i < RACE_PAGES; i++)
        *page(i) = 0;
    reopen(ENTRIES);
    racing = true;
    smp_fork(1, keep_writing);
    for (unsigned rounds = 0; rounds < RACE_ROUNDS;) {
        for (unsigned i = 0; i < RACE_PAGES; i++)
            due[i] = finished[i];
        rounds += collect() > 0;
        for (unsigned i = 0; i < RACE_PAGES; i++) {
            if (reported[i])
                copy[i] = *page(i);
            EXPECT(copy[i] >= due[i]);
        }
    }
    racing = false;
    smp_join(1);
}

static void closed_log_is_left_alone(void)
{
    write_pages(0, 100, 1);
    EXPECT_EQ(transom_call(TRANSOM_CALL_LOG_CLOSE, 0, 0), 0);
    EXPECT_EQ(state(), 0);
    EXPECT_EQ(field_read(TRANSOM_FIELD_LOG_WATCHED), 0);
    memset((void *)ring, 0, sizeof(ring));
    write_pages(0, PAGES, 1);
    for (unsigned i = 0; i < ENTRIES; i++)
        EXPECT_EQ(ring[i], 0);
}

static void init_and_detaching_take_the_fields_away(void)
{
    smp_start(1);
    smp_fork(1, nothing_works_before_attaching);
    smp_join(1);
    EXPECT_EQ(transom_call(TRANSOM_CALL_FIELDS_DETACH, 0, 0), 0);
    nothing_works_before_attaching();
}

static _Noreturn void serve(unsigned count)
{
    fields_attach();
    reopen(ENTRIES);
    printf("serving\n");
    for (unsigned next = 0;;) {
        int key = console_poll();

        if (key == 'c') {
            printf("collected %u\n", collect());
        } else if (key >= 0) {
            next = next + count <= PAGES ? next : 0;
            write_pages(next, count, 1);
            next += count;
            printf("written\n");
        }
    }
}

int guest_main(void)
{
    if (boot_option_has("serve", "yes"))
        serve(boot_number("pages", 1));
    smp_start_all();
    RUN(nothing_works_before_attaching);
    RUN(attach_refuses_bad_versions_and_pages);
    RUN(each_cpu_has_fields_of_its_own);
    RUN(only_the_abis_fields_can_be_reached);
    RUN(open_refuses_bad_rings);
    RUN(each_written_page_is_logged_once_in_each_round);
    RUN(reads_and_unwatched_pages_are_not_logged);
    RUN(write_across_two_pages_logs_both);
    RUN(write_by_the_hypervisor_is_logged);
    RUN(full_ring_says_so_once_and_watching_again_recovers);
    RUN(update_refuses_bad_indexes_and_lists);
    RUN(bad_requests_are_refused);
    RUN(guest_that_watches_all_of_itself_runs_on);
    RUN(copy_keeps_up_with_another_cpus_writes);
    RUN(closed_log_is_left_alone);
    RUN(init_and_detaching_take_the_fields_away);
    return check_status();
}
