#include "tests/guests/runtime/transom.h"

#include "tests/guests/runtime/guest.h"
#include "tests/guests/runtime/hypercall.h"

#define PAGES 4 /* a guest that uses the fields has no more CPUs */

static ALIGNED(PAGE_SIZE) volatile uint64_t pages[PAGES][PAGE_SIZE / sizeof(uint64_t)];
static bool in_vmcs;

bool transom_has(uint32_t feature)
{
    return cpuid(TRANSOM_CPUID_VERSION, 0).ebx & feature;
}

int64_t transom_call(uint32_t number, uint64_t rbx, uint64_t rcx)
{
    return hypercall_with(cpu_is_intel(), number, rbx, rcx);
}

void fields_attach(void)
{
    if (smp_index() >= PAGES)
        check_abort("too many CPUs for the fields");
    in_vmcs = transom_has(TRANSOM_FEATURE_SHADOW_VMCS);
    EXPECT_EQ(transom_call(TRANSOM_CALL_FIELDS_ATTACH, TRANSOM_ABI_VERSION,
                           (uintptr_t)pages[smp_index()]),
              in_vmcs ? TRANSOM_FIELDS_IN_VMCS : TRANSOM_FIELDS_IN_PAGE);
}

uint64_t field_read(unsigned field)
{
    uint64_t value, encoding = TRANSOM_FIELD_ENCODING(field);

    if (!in_vmcs)
        return pages[smp_index()][field];
    asm volatile("vmread %1, %0" : "=r"(value) : "r"(encoding) : "cc");
    return value;
}

void field_write(unsigned field, uint64_t value)
{
    uint64_t encoding = TRANSOM_FIELD_ENCODING(field);

    if (in_vmcs)
        asm volatile("vmwrite %0, %1" ::"r"(value), "r"(encoding) : "cc");
    else
        pages[smp_index()][field] = value;
}

int64_t log_open(const volatile void *ring, uint64_t entries)
{
    field_write(TRANSOM_FIELD_LOG_ADDRESS, (uintptr_t)ring);
    field_write(TRANSOM_FIELD_LOG_ENTRIES, entries);
    return transom_call(TRANSOM_CALL_LOG_OPEN, 0, 0);
}

int64_t log_update(uint64_t tail, uint64_t command, const volatile void *requests, uint64_t count)
{
    field_write(TRANSOM_FIELD_LOG_TAIL, tail);
    field_write(TRANSOM_FIELD_LOG_COMMAND, command);
    field_write(TRANSOM_FIELD_REQUEST_ADDRESS, (uintptr_t)requests);
    field_write(TRANSOM_FIELD_REQUEST_COUNT, count);
    return transom_call(TRANSOM_CALL_LOG_UPDATE, 0, 0);
}
