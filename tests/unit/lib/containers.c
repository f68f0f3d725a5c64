#include "hv/lib/list.h"
#include "hv/lib/ring.h"
#include "tests/unit/unit.h"

static void ring_keeps_order_while_its_counters_wrap(void **)
{
    uint8_t bytes[8], byte;
    struct ring ring = RING_OVER(bytes);
    uint64_t seed = 1, put = 0, got = 0;

    ring.written = ring.read = UINT32_MAX - 100;
    for (unsigned i = 0; i < 2000; i++) {
        uint64_t used = put - got;

        assert_int_equal(ring_used(&ring), used);
        assert_int_equal(ring_room(&ring), sizeof(bytes) - used);
        if (random_below(&seed, 2)) {
            assert_int_equal(ring_put(&ring, put), used < sizeof(bytes));
            put += used < sizeof(bytes);
        } else if (ring_get(&ring, &byte)) {
            assert_true(used > 0);
            assert_int_equal(byte, (uint8_t)got++);
        } else {
            assert_int_equal(used, 0);
        }
    }
    assert_true(got > 100);
}

struct item {
    char name;
    struct list link;
};

static void check_order(const struct list *list, const char *names)
{
    list_for_each(link, list) {
        assert_int_equal(container_of(link, struct item, link)->name, *names++);
        assert_ptr_equal(link->next->previous, link);
        assert_ptr_equal(link->previous->next, link);
    }
    assert_int_equal(*names, '\0');
}

static void list_keeps_the_order_of_insertion(void **)
{
    struct item a = {.name = 'a'}, b = {.name = 'b'}, c = {.name = 'c'}, d = {.name = 'd'};
    struct list list;

    list_init(&list);
    assert_true(list_is_empty(&list));
    list_push_back(&list, &b.link);
    list_push_front(&list, &a.link);
    list_push_back(&list, &d.link);
    list_insert_after(&b.link, &c.link);
    assert_false(list_is_empty(&list));
    check_order(&list, "abcd");
}

static void removed_node_can_be_removed_again(void **)
{
    struct item a = {.name = 'a'}, b = {.name = 'b'};
    struct list list;

    list_init(&list);
    list_push_back(&list, &a.link);
    list_push_back(&list, &b.link);
    list_remove(&a.link);
    check_order(&list, "b");
    list_remove(&b.link);
    list_remove(&a.link);
    assert_true(list_is_empty(&list) && list_is_empty(&a.link));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ring_keeps_order_while_its_counters_wrap),
        cmocka_unit_test(list_keeps_the_order_of_insertion),
        cmocka_unit_test(removed_node_can_be_removed_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
