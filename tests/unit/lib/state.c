#include "hv/lib/state.h"

#include "tests/unit/unit.h"

struct channel {
    uint8_t mode;
    void *host_only;
    uint16_t count;
};

struct device {
    uint32_t control;
    uint64_t host_only;
    uint16_t registers[2];
    struct channel first, others[2];
};

static const struct state_field channel_fields[] = {
    STATE_INTEGER(struct channel, count),
    STATE_INTEGER(struct channel, mode),
};
static const struct state_table channel_table = STATE_TABLE("channel", channel_fields);

static const struct state_field device_fields[] = {
    STATE_INTEGER(struct device, control),
    STATE_INTEGERS(struct device, registers),
    STATE_STRUCT(struct device, first, &channel_table),
    STATE_STRUCTS(struct device, others, &channel_table),
};
static const struct state_table device_table = STATE_TABLE("device", device_fields);

static const uint8_t saved[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17};

static void saved_form_is_the_fields_in_order_without_padding(void **)
{
    const struct device device = {
        .control = 0x04030201,
        .host_only = UINT64_MAX,
        .registers = {0x0605, 0x0807},
        .first = {.count = 0x0a09, .mode = 11},
        .others = {{.count = 0x0d0c, .mode = 14}, {.count = 0x100f, .mode = 17}},
    };
    uint8_t bytes[sizeof(saved)];

    assert_int_equal(state_size(&device_table), sizeof(saved));
    assert_ptr_equal(state_save(&device_table, &device, bytes), bytes + sizeof(bytes));
    assert_memory_equal(bytes, saved, sizeof(saved));
}

static void restore_sets_the_listed_fields_and_no_others(void **)
{
    struct device device = {.host_only = 99, .others[1].host_only = &device};
    uint8_t bytes[sizeof(saved)];

    assert_ptr_equal(state_restore(&device_table, &device, saved), saved + sizeof(saved));
    assert_int_equal(device.host_only, 99);
    assert_ptr_equal(device.others[1].host_only, &device);
    state_save(&device_table, &device, bytes);
    assert_memory_equal(bytes, saved, sizeof(saved));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_form_is_the_fields_in_order_without_padding),
        cmocka_unit_test(restore_sets_the_listed_fields_and_no_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
