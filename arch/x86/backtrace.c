#include "arch/x86/backtrace.h"

#include "arch/x86/image.h"
#include "arch/x86/percpu.h"

#define MAX_DEPTH 32

/* As boot/finish_image.py writes it. Names are offsets from the table's start. */
struct symbol_table {
    uint32_t count;
    struct symbol {
        uint32_t offset, name;
    } by_offset[];
};

struct call_frame {
    const struct call_frame *caller;
    uint64_t return_address;
};

static bool is_code(uint64_t address)
{
    return address >= (uintptr_t)image_start && address < (uintptr_t)image_rodata;
}

void backtrace_print_symbol(struct sink *out, uint64_t address)
{
    const struct symbol_table *table = (const void *)image_symbols;
    uint64_t offset = address - (uintptr_t)image_start;

    for (unsigned i = is_code(address) ? table->count : 0; i-- > 0;) {
        const struct symbol *symbol = &table->by_offset[i];

        if (symbol->offset <= offset) {
            print(out, "%s+0x%lx", image_symbols + symbol->name, offset - symbol->offset);
            return;
        }
    }
    print(out, "0x%lx", address);
}

void backtrace_print(struct sink *out, const void *frame)
{
    const struct call_frame *at = frame;

    print(out, "backtrace of CPU %u, with the image at %p:\n", this_cpu_index(), image_start);
    for (unsigned depth = 0; stacks_hold(&this_cpu()->stacks, (uintptr_t)at, sizeof(*at));
         at = at->caller) {
        /* A call that does not return can be the last instruction of its function. */
        uint64_t call = at->return_address - 1;

        if (depth++ == MAX_DEPTH) {
            print(out, "  ...\n");
            return;
        }
        if (is_code(call))
            print(out, "  0x%06lx ", call - (uintptr_t)image_start);
        else
            print(out, "  %8s ", "?");
        backtrace_print_symbol(out, call);
        print(out, "\n");
    }
}
