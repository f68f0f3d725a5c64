/* The guest's page tables in each paging mode. */
#include "hv/emul/walk.h"

#include "tests/unit/emul/rig.h"

#define OPEN     (PTE_P | PTE_W | PTE_U)
#define RESERVED (PF_PRESENT | PF_RESERVED)
#define LINEAR   0xc9abcdefULL
#define PAGE     0x87654000ULL

enum paging {
    PAGING_32_BIT,
    PAGING_PAE,
    PAGING_4_LEVEL,
    PAGINGS
};

/* Each level's index for LINEAR, from the top. */
static const struct layout {
    unsigned levels, entry_size, first_with_rights, indexes[4];
} layouts[PAGINGS] = {
    [PAGING_32_BIT] = {2, 4, 0, {0x326, 0x2bc}},
    [PAGING_PAE] = {3, 8, 1, {3, 0x4d, 0xbc}},
    [PAGING_4_LEVEL] = {4, 8, 0, {0, 3, 0x4d, 0xbc}},
};

static const struct layout *layout;
static struct walk walk;

static uint64_t entry_at(unsigned level)
{
    return TABLES + level * PAGE_SIZE + layout->indexes[level] * layout->entry_size;
}

static uint64_t get_entry(unsigned level)
{
    return rig_peek(entry_at(level), layout->entry_size);
}

static void set_entry(unsigned level, uint64_t value)
{
    rig_poke(entry_at(level), layout->entry_size, value);
}

static void flip(unsigned level, uint64_t bits)
{
    set_entry(level, get_entry(level) ^ bits);
}

/* Maps LINEAR to PAGE with all rights. */
static void start(enum paging paging)
{
    layout = &layouts[paging];
    rig_init(PROTECTED_MODE);
    rig.cpu.cr0 |= CR0_PG;
    rig.cpu.cr3 = TABLES | BITS(4, 3); /* cache controls */
    rig.cpu.cr4 = paging == PAGING_32_BIT ? 0 : CR4_PAE;
    rig.cpu.efer = paging == PAGING_4_LEVEL ? EFER_LME | EFER_LMA : 0;
    for (unsigned level = 0; level < layout->levels; level++) {
        uint64_t next = level + 1 < layout->levels ? TABLES + (level + 1) * PAGE_SIZE : PAGE;

        set_entry(level, next | (level < layout->first_with_rights ? PTE_P : OPEN));
    }
}

static void assert_maps(enum access access, uint64_t address)
{
    assert_int_equal(walk_translate(&rig.bus, LINEAR, access, &walk), WALK_DONE);
    assert_int_equal(walk.address.raw, address);
}

static void assert_allows(enum access access)
{
    assert_maps(access, PAGE | 0xdef);
}

static void assert_faults(enum access access, uint32_t error_code)
{
    assert_int_equal(walk_translate(&rig.bus, LINEAR, access, &walk), WALK_FAULT);
    assert_int_equal(walk.error_code, error_code);
}

static void at_each_level(bool with_rights, void (*check)(unsigned level))
{
    for (enum paging paging = 0; paging < PAGINGS; paging++) {
        unsigned first = with_rights ? layouts[paging].first_with_rights : 0;

        for (unsigned level = first; level < layouts[paging].levels; level++) {
            start(paging);
            check(level);
        }
    }
}

static void without_paging_an_address_is_physical(void **)
{
    start(PAGING_PAE);
    rig.cpu.cr0 &= ~CR0_PG;
    assert_maps(ACCESS_WRITE, LINEAR);
    assert_true(walk_mark_used(&rig.bus, &walk));
}

static void check_presence(unsigned level)
{
    assert_allows(ACCESS_WRITE);
    set_entry(level, ~PTE_P);
    assert_faults(ACCESS_READ, 0);
    assert_faults(ACCESS_FETCH, 0);
    rig_set_user_mode();
    assert_faults(ACCESS_WRITE, PF_WRITE | PF_USER);
}

static void any_level_can_be_absent(void **)
{
    at_each_level(false, check_presence);
}

static void check_write_protection(unsigned level)
{
    flip(level, PTE_W);
    assert_allows(ACCESS_WRITE);
    rig.cpu.cr0 |= CR0_WP;
    assert_faults(ACCESS_WRITE, PF_PRESENT | PF_WRITE);
    rig.cpu.cr0 &= ~CR0_WP;
    rig_set_user_mode();
    assert_faults(ACCESS_WRITE, PF_PRESENT | PF_WRITE | PF_USER);
    assert_allows(ACCESS_READ);
}

static void any_level_can_forbid_writes_and_wp_binds_the_kernel(void **)
{
    at_each_level(true, check_write_protection);
}

static void check_kernel_page(unsigned level)
{
    flip(level, PTE_U);
    rig.cpu.cr4 |= CR4_SMEP | CR4_SMAP;
    assert_allows(ACCESS_WRITE);
    assert_allows(ACCESS_FETCH);
    rig_set_user_mode();
    assert_faults(ACCESS_READ, PF_PRESENT | PF_USER);
    assert_faults(ACCESS_FETCH, PF_PRESENT | PF_USER | PF_FETCH);
}

static void any_level_can_keep_the_user_out(void **)
{
    at_each_level(true, check_kernel_page);
}

static void check_no_execute(unsigned level)
{
    if (layout->entry_size == 4)
        return;
    flip(level, PTE_NX);
    assert_faults(ACCESS_READ, RESERVED);
    rig.cpu.efer |= EFER_NXE;
    if (level < layout->first_with_rights) {
        assert_faults(ACCESS_READ, RESERVED);
        return;
    }
    assert_allows(ACCESS_WRITE);
    assert_faults(ACCESS_FETCH, PF_PRESENT | PF_FETCH);
}

static void any_level_can_forbid_fetches_once_nx_is_enabled(void **)
{
    at_each_level(false, check_no_execute);
}

static void check_high_bits(unsigned level)
{
    if (layout->entry_size == 4)
        return;
    flip(level, BIT(52));
    if (layout->levels == 4)
        assert_allows(ACCESS_READ);
    else
        assert_faults(ACCESS_READ, RESERVED);
    flip(level, BIT(52) | BIT(rig.bus.physical_address_bits));
    assert_faults(ACCESS_WRITE, RESERVED | PF_WRITE);
}

static void bits_beyond_the_physical_address_are_reserved(void **)
{
    at_each_level(false, check_high_bits);
}

static void smep_and_smap_keep_the_kernel_from_user_pages(void **)
{
    for (enum paging paging = 0; paging < PAGINGS; paging++) {
        start(paging);
        assert_allows(ACCESS_FETCH);
        rig.cpu.cr4 |= CR4_SMAP;
        assert_allows(ACCESS_FETCH);
        assert_faults(ACCESS_READ, PF_PRESENT);
        rig.cpu.cr4 |= CR4_SMEP;
        rig.cpu.rflags |= RFLAGS_AC;
        assert_allows(ACCESS_WRITE);
        assert_faults(ACCESS_FETCH, PF_PRESENT | PF_FETCH);
        rig_set_user_mode();
        assert_allows(ACCESS_FETCH);
    }
}

static void protection_keys_guard_the_data_of_user_pages(void **)
{
    start(PAGING_4_LEVEL);
    flip(3, 5ULL << 59);
    rig.bus.pkru = BIT(10); /* no access with key 5 */
    assert_allows(ACCESS_WRITE);
    rig.cpu.cr4 |= CR4_PKE;
    assert_faults(ACCESS_READ, PF_PRESENT | PF_KEY);
    assert_allows(ACCESS_FETCH);
    flip(0, PTE_U);
    assert_allows(ACCESS_READ);
    flip(0, PTE_U);
    rig.bus.pkru = UINT32_MAX ^ BIT(10); /* no writes with it, and nothing with the others */
    assert_allows(ACCESS_WRITE);
    rig.cpu.cr0 |= CR0_WP;
    assert_faults(ACCESS_WRITE, PF_PRESENT | PF_WRITE | PF_KEY);
    rig.cpu.cr0 &= ~CR0_WP;
    rig_set_user_mode();
    assert_allows(ACCESS_READ);
    assert_faults(ACCESS_WRITE, PF_PRESENT | PF_WRITE | PF_USER | PF_KEY);
}

static void pages_of_4m_need_pse_and_reach_beyond_4g(void **)
{
    start(PAGING_32_BIT);
    flip(0, PTE_PS);
    assert_allows(ACCESS_READ);
    rig.cpu.cr4 |= CR4_PSE;
    set_entry(0, 0x80400000 | 0xa5 << 13 | BIT(12) | PTE_PS | OPEN);
    assert_maps(ACCESS_WRITE, 0xa5806bcdef);
    flip(0, BIT(21));
    assert_faults(ACCESS_READ, RESERVED);
    flip(0, BIT(21));
    rig.bus.physical_address_bits = 36;
    assert_faults(ACCESS_READ, RESERVED);
}

static void pages_of_2m_must_be_aligned(void **)
{
    for (enum paging paging = PAGING_PAE; paging < PAGINGS; paging++) {
        start(paging);
        set_entry(layout->levels - 2, 0xff00200000 | BIT(12) | PTE_PS | OPEN);
        assert_maps(ACCESS_WRITE, 0xff002bcdef);
        flip(layout->levels - 2, BIT(13));
        assert_faults(ACCESS_READ, RESERVED);
    }
}

static void pages_of_1g_need_the_feature_and_there_are_none_larger(void **)
{
    start(PAGING_4_LEVEL);
    set_entry(1, 5 * GIB | PTE_PS | OPEN);
    assert_faults(ACCESS_READ, RESERVED);
    rig.bus.gigabyte_pages = true;
    assert_maps(ACCESS_READ, 5 * GIB + 0x9abcdef);
    flip(1, BIT(29));
    assert_faults(ACCESS_READ, RESERVED);
    set_entry(0, PTE_PS | OPEN);
    assert_faults(ACCESS_READ, RESERVED);
}

static void pae_root_needs_only_32_byte_alignment(void **)
{
    start(PAGING_PAE);
    rig_poke(entry_at(0) + 32, 8, get_entry(0));
    set_entry(0, 0);
    rig.cpu.cr3 = TABLES + 32;
    assert_allows(ACCESS_READ);
}

static void upper_half_and_pcid_are_understood(void **)
{
    start(PAGING_4_LEVEL);
    rig_poke(TABLES + 511 * 8, 8, get_entry(0));
    set_entry(0, 0);
    rig.cpu.cr3 = TABLES | 0xfff;
    assert_int_equal(walk_translate(&rig.bus, BITS(63, 39) | LINEAR, ACCESS_READ, &walk),
                     WALK_DONE);
    assert_int_equal(walk.address.raw, PAGE | 0xdef);
}

static void check_table_outside_ram(unsigned level)
{
    if (level == 0)
        rig.cpu.cr3 = DEVICE;
    else
        set_entry(level - 1, DEVICE | PTE_P);
    assert_int_equal(walk_translate(&rig.bus, LINEAR, ACCESS_READ, &walk), WALK_NOT_RAM);
    assert_int_equal(rig.reads, 0);
}

static void no_table_is_read_from_a_device(void **)
{
    at_each_level(false, check_table_outside_ram);
}

static void check_marks(unsigned level)
{
    uint64_t before = get_entry(level);
    uint64_t accessed = level < layout->first_with_rights ? 0 : PTE_A;

    assert_allows(ACCESS_READ);
    assert_int_equal(get_entry(level), before);
    assert_true(walk_mark_used(&rig.bus, &walk));
    assert_int_equal(get_entry(level), before | accessed);
    assert_allows(ACCESS_WRITE);
    assert_true(walk_mark_used(&rig.bus, &walk));
    assert_int_equal(get_entry(level),
                     before | accessed | (level + 1 == layout->levels ? PTE_D : 0));
}

static void marking_is_a_step_of_its_own_and_only_the_last_entry_gets_dirty(void **)
{
    at_each_level(false, check_marks);
}

static void check_race(unsigned level)
{
    assert_allows(ACCESS_WRITE);
    set_entry(level, 0);
    assert_false(walk_mark_used(&rig.bus, &walk));
    assert_int_equal(get_entry(level), 0);
}

static void entry_that_another_vcpu_has_changed_is_left_alone(void **)
{
    at_each_level(true, check_race);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_paging_an_address_is_physical),
        cmocka_unit_test(any_level_can_be_absent),
        cmocka_unit_test(any_level_can_forbid_writes_and_wp_binds_the_kernel),
        cmocka_unit_test(any_level_can_keep_the_user_out),
        cmocka_unit_test(any_level_can_forbid_fetches_once_nx_is_enabled),
        cmocka_unit_test(bits_beyond_the_physical_address_are_reserved),
        cmocka_unit_test(smep_and_smap_keep_the_kernel_from_user_pages),
        cmocka_unit_test(protection_keys_guard_the_data_of_user_pages),
        cmocka_unit_test(pages_of_4m_need_pse_and_reach_beyond_4g),
        cmocka_unit_test(pages_of_2m_must_be_aligned),
        cmocka_unit_test(pages_of_1g_need_the_feature_and_there_are_none_larger),
        cmocka_unit_test(pae_root_needs_only_32_byte_alignment),
        cmocka_unit_test(upper_half_and_pcid_are_understood),
        cmocka_unit_test(no_table_is_read_from_a_device),
        cmocka_unit_test(marking_is_a_step_of_its_own_and_only_the_last_entry_gets_dirty),
        cmocka_unit_test(entry_that_another_vcpu_has_changed_is_left_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
