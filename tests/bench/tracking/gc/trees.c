/* A workload in the manner of GCBench: short-lived binary trees beside a long-lived tree and array.
 * It starts the collections itself, so that they are the same whatever supplies the dirty bits. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define GC_THREADS
#include <gc/gc_mark.h>

#include "tests/bench/marker.h"
#include "trees.h"

#define STRETCH_DEPTH    18
#define LONG_LIVED_DEPTH 16
#define ARRAY_LENGTH     500000
#define LEAST_DEPTH      4
#define MOST_DEPTH       16
#define NODES_PER_DEPTH  (1 << 17) /* top-down, and as many bottom-up; an eighth of GCBench's */
/* 2 MiB, which is about what libgc itself chooses with this much live data. */
#define NODES_PER_COLLECTION 65536

struct node {
    struct node *left, *right;
    int i, j;
};

static unsigned nodes_until_collection = NODES_PER_COLLECTION;
static unsigned full_collections;

uint64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static struct node *new_node(struct node *left, struct node *right)
{
    if (--nodes_until_collection == 0) {
        nodes_until_collection = NODES_PER_COLLECTION;
        GC_start_incremental_collection();
    }

    struct node *node = GC_MALLOC(sizeof(*node));

    if (!node)
        errx(EXIT_FAILURE, "no memory");
    node->left = left;
    node->right = right;
    return node;
}

/* Older nodes come to point to newer ones. */
static struct node *grow_top_down(struct node *node, int depth)
{
    if (depth > 0) {
        node->left = new_node(NULL, NULL);
        node->right = new_node(NULL, NULL);
        grow_top_down(node->left, depth - 1);
        grow_top_down(node->right, depth - 1);
    }
    return node;
}

static struct node *build_bottom_up(int depth)
{
    if (depth == 0)
        return new_node(NULL, NULL);

    struct node *left = build_bottom_up(depth - 1);

    return new_node(left, build_bottom_up(depth - 1));
}

static long tree_size(int depth)
{
    return (2L << depth) - 1;
}

static long count_nodes(const struct node *node)
{
    return node ? 1 + count_nodes(node->left) + count_nodes(node->right) : 0;
}

__attribute__((noinline)) static void churn(int depth)
{
    for (long i = 0; i < NODES_PER_DEPTH / tree_size(depth); i++)
        grow_top_down(new_node(NULL, NULL), depth);
    for (long i = 0; i < NODES_PER_DEPTH / tree_size(depth); i++)
        build_bottom_up(depth);
}

__attribute__((noinline)) static void stretch_heap(void)
{
    build_bottom_up(STRETCH_DEPTH);
}

static void count_full_collection(void)
{
    full_collections++;
}

static uint64_t clock_without_oracle(void)
{
    return nanoseconds() - (oracle_nanoseconds ? oracle_nanoseconds() : 0);
}

static void measure(void)
{
    GC_word first = GC_get_gc_no();
    uint64_t start = clock_without_oracle();

    GC_set_start_callback(count_full_collection);
    nodes_until_collection = NODES_PER_COLLECTION;
    marker(TAG_START);
    for (int depth = LEAST_DEPTH; depth <= MOST_DEPTH; depth += 2)
        churn(depth);
    marker(TAG_END);
    printf("bench gc collections=%lu full=%u heap=%zu ns=%lu\n", GC_get_gc_no() - first,
           full_collections, GC_get_heap_size(), clock_without_oracle() - start);
}

int main(void)
{
    GC_INIT();
    GC_enable_incremental();
    GC_set_disable_automatic_collection(1);
    if (oracle_start)
        oracle_start();

    stretch_heap();

    struct node *long_lived = grow_top_down(new_node(NULL, NULL), LONG_LIVED_DEPTH);
    double *array = GC_MALLOC_ATOMIC(ARRAY_LENGTH * sizeof(*array));

    if (!array)
        errx(EXIT_FAILURE, "no memory");
    for (int i = 0; i < ARRAY_LENGTH / 2; i++)
        array[i] = i;
    GC_gcollect();

    measure();
    if (count_nodes(long_lived) != tree_size(LONG_LIVED_DEPTH) || array[1] != 1)
        errx(EXIT_FAILURE, "the long-lived data is damaged");
    return EXIT_SUCCESS;
}
