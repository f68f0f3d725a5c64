/* A set of small integers whose every operation touches four words, whatever its size: a bitmap,
 * under three more in which a bit says that a word below is not zero. Its user does the locking. */
#pragma once

#include "hv/lib/base.h"

#define BIT_TREE_LEVELS   4
#define BIT_TREE_WORD     64
#define BIT_TREE_CAPACITY BIT(6 * BIT_TREE_LEVELS)

struct bit_tree {
    uint64_t *levels[BIT_TREE_LEVELS]; /* the bitmap first; the last has one word */
};

/* How many words a set of the integers below `limit` needs. */
size_t bit_tree_words(uint64_t limit);

/* `words` are zeroed. */
void bit_tree_init(struct bit_tree *tree, uint64_t limit, uint64_t *words);

void bit_tree_add(struct bit_tree *tree, uint64_t member);
void bit_tree_remove(struct bit_tree *tree, uint64_t member);
bool bit_tree_has(const struct bit_tree *tree, uint64_t member);

/* `first` and `count` are multiples of BIT_TREE_WORD. */
bool bit_tree_has_all(const struct bit_tree *tree, uint64_t first, uint64_t count);

bool bit_tree_is_empty(const struct bit_tree *tree);

/* These two need a set that is not empty. */
uint64_t bit_tree_lowest(const struct bit_tree *tree);
uint64_t bit_tree_highest(const struct bit_tree *tree);
