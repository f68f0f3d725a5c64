#include "hv/mem/bit_tree.h"

static uint64_t words_for(uint64_t bits)
{
    return align_up(bits, BIT_TREE_WORD) / BIT_TREE_WORD;
}

size_t bit_tree_words(uint64_t limit)
{
    size_t words = 0;

    for (unsigned level = 0; level < BIT_TREE_LEVELS; level++) {
        limit = words_for(limit);
        words += limit;
    }
    return words;
}

void bit_tree_init(struct bit_tree *tree, uint64_t limit, uint64_t *words)
{
    ASSERT(limit > 0 && limit <= BIT_TREE_CAPACITY);
    for (unsigned level = 0; level < BIT_TREE_LEVELS; level++) {
        tree->levels[level] = words;
        limit = words_for(limit);
        words += limit;
    }
}

void bit_tree_add(struct bit_tree *tree, uint64_t member)
{
    for (unsigned level = 0; level < BIT_TREE_LEVELS; level++, member /= BIT_TREE_WORD)
        tree->levels[level][member / BIT_TREE_WORD] |= BIT(member % BIT_TREE_WORD);
}

void bit_tree_remove(struct bit_tree *tree, uint64_t member)
{
    for (unsigned level = 0; level < BIT_TREE_LEVELS; level++, member /= BIT_TREE_WORD) {
        uint64_t *word = &tree->levels[level][member / BIT_TREE_WORD];

        *word &= ~BIT(member % BIT_TREE_WORD);
        if (*word)
            return;
    }
}

bool bit_tree_has(const struct bit_tree *tree, uint64_t member)
{
    return tree->levels[0][member / BIT_TREE_WORD] & BIT(member % BIT_TREE_WORD);
}

bool bit_tree_has_all(const struct bit_tree *tree, uint64_t first, uint64_t count)
{
    for (uint64_t member = first; member < first + count; member += BIT_TREE_WORD) {
        if (tree->levels[0][member / BIT_TREE_WORD] != UINT64_MAX)
            return false;
    }
    return true;
}

bool bit_tree_is_empty(const struct bit_tree *tree)
{
    return !*tree->levels[BIT_TREE_LEVELS - 1];
}

uint64_t bit_tree_lowest(const struct bit_tree *tree)
{
    uint64_t member = 0;

    for (unsigned level = BIT_TREE_LEVELS; level--;)
        member = member * BIT_TREE_WORD + lowest_bit(tree->levels[level][member]);
    return member;
}

uint64_t bit_tree_highest(const struct bit_tree *tree)
{
    uint64_t member = 0;

    for (unsigned level = BIT_TREE_LEVELS; level--;)
        member = member * BIT_TREE_WORD + highest_bit(tree->levels[level][member]);
    return member;
}
