#include "hv/loader/plan.h"

#include "hv/lib/string.h"

static void add_region(struct plan *plan, uint64_t start, uint64_t end, enum region_type type)
{
    if (start < end)
        plan->map[plan->region_count++] = (struct region){start, end - start, type};
}

static void make_map(struct plan *plan)
{
    uint64_t low = platform_low_ram(plan->vm->memory);

    add_region(plan, 0, PLATFORM_RESERVED_START, REGION_RAM);
    add_region(plan, PLATFORM_RESERVED_START, PLATFORM_RESERVED_END, REGION_RESERVED);
    add_region(plan, PLATFORM_RESERVED_END, low, REGION_RAM);
    /* Linux 6.1 uses the ECAM before it has read the DSDT only if it finds it reserved here. */
    add_region(plan, PLATFORM_ECAM, PLATFORM_ECAM + PLATFORM_ECAM_SIZE, REGION_RESERVED);
    add_region(plan, PLATFORM_HIGH_RAM, PLATFORM_HIGH_RAM + plan->vm->memory - low, REGION_RAM);
}

/* The initrd goes as high as it may: kernels take their first memory from just after themselves. */
static const char *place_initrd(struct plan *plan, struct sink *why)
{
    const struct vm_config *vm = plan->vm;
    uint64_t floor = align_up(MAX(plan->kernel.end, PLATFORM_RESERVED_END), PAGE_SIZE);
    uint64_t limit = align_down(plan->kernel.initrd_limit, PAGE_SIZE);
    uint64_t size = align_up(vm->initrd.size, PAGE_SIZE);

    if (size && !range_fits(floor, size, limit)) {
        print(why, "the initrd is too large: this kernel leaves %s for it, whatever the memory",
              size_text(limit - MIN(floor, limit)).chars);
        return "initrd";
    }
    if (floor + size > vm->memory) {
        print(why, "memory = %lluM is too little: loading the kernel%s alone takes %lluM",
              vm->memory / MIB, size ? " and the initrd" : "",
              align_up(floor + size, FRAME_SIZE) / MIB);
        return "memory";
    }
    plan->initrd = size ? MIN(limit, vm->memory) - size : 0;
    return NULL;
}

const char *plan_make(struct plan *plan, const struct vm_config *vm, struct sink *why)
{
    *plan = (struct plan){.vm = vm};

    const char *problem = kernel_inspect(&plan->kernel, &vm->kernel);

    if (problem) {
        print(why, "kernel = %.120s: %s", vm->kernel.name, problem);
        return "kernel";
    }
    if (strlen(vm->cmdline) > plan->kernel.cmdline_limit) {
        print(why, "cmdline is too long: it has %zu bytes, and this kernel takes %zu",
              strlen(vm->cmdline), plan->kernel.cmdline_limit);
        return "cmdline";
    }
    make_map(plan);
    return place_initrd(plan, why);
}
