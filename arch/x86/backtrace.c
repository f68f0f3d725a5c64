#include "arch/x86/backtrace.h"

#include "arch/x86/image.h"
#include "arch/x86/percpu.h"

#define MAX_LINES 32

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

/* A call that does not return can be the last instruction of its function, so this names the byte
 * before the return address. */
static void print_call(struct sink *out, uint64_t return_address, unsigned times)
{
    uint64_t call = return_address - 1;

    if (is_code(call))
        print(out, "  0x%06lx ", call - (uintptr_t)image_start);
    else
        print(out, "  %8s ", "?");
    backtrace_print_symbol(out, call);
    if (times > 1)
        print(out, " (%u times)", times);
    print(out, "\n");
}

static bool is_frame(const struct call_frame *frame)
{
    return stacks_hold(&this_cpu()->stacks, (uintptr_t)frame, sizeof(*frame));
}

/* Callers lie higher on a stack, which also ends the count in a chain that loops. */
static bool repeats(const struct call_frame *frame)
{
    return frame->caller > frame && is_frame(frame->caller) &&
           frame->caller->return_address == frame->return_address;
}

void backtrace_print(struct sink *out, const void *frame)
{
    const struct call_frame *at = frame;

    print(out, "backtrace of CPU %u, with the image at %p:\n", this_cpu_index(), image_start);
    for (unsigned line = 0; line < MAX_LINES && is_frame(at); line++, at = at->caller) {
        unsigned times = 1;

        for (; repeats(at); at = at->caller)
            times++;
        print_call(out, at->return_address, times);
    }
    if (is_frame(at))
        print(out, "  ...\n");
}
