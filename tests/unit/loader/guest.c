#include "tests/unit/loader/guest.h"

#include <stdlib.h>
#include <string.h>

#include "tests/unit/fake/memory.h"

struct guest guest;

void guest_prepare(enum image_kind kind)
{
    image_make(&guest.image, kind);
    guest.config = (struct vm_config){
        .kernel = image_file(&guest.image), .cmdline = "quiet", .vcpus = 1, .memory = 64 * MIB};
}

void guest_add_initrd(size_t size)
{
    static uint64_t words[4 * MIB / sizeof(uint64_t)];
    uint64_t seed = 1;

    assert_true(size < sizeof(words));
    for (size_t i = 0; i <= size / sizeof(uint64_t); i++)
        words[i] = random_next(&seed) | 1;
    guest.config.initrd = (struct config_file){"boot/initrd", 2, (const uint8_t *)words, size};
}

void guest_create(void)
{
    static struct fake_guest fake;

    fake_ram_init(guest.config.memory + 32 * MIB);
    fake_guest_create(&fake, guest.config.memory, &(struct stage2_options){0});
    guest.memory = fake.stage2;
    guest.cpu = (struct cpu_state){.cr0 = CR0_CD | CR0_NW | CR0_ET, .idtr.limit = UINT16_MAX};
}

void guest_load(void)
{
    struct loader loader = {0};
    enum status status;

    guest_create();
    do
        status = loader_step(&loader, &guest.config, guest.memory, &guest.cpu);
    while (status == STATUS_BUSY);
    assert_int_equal(status, STATUS_OK);
}

uint64_t guest_number(uint64_t address, size_t size)
{
    uint64_t value = 0;

    assert_int_equal(guest_read(guest.memory, gpa(address), &value, size), STATUS_OK);
    return value;
}

const char *guest_string(uint64_t address)
{
    static char text[2 * PAGE_SIZE];

    assert_int_equal(guest_read(guest.memory, gpa(address), text, sizeof(text) - 1), STATUS_OK);
    return text;
}

bool guest_holds(uint64_t address, const void *bytes, size_t size)
{
    void *copy = malloc(size);
    bool same = guest_read(guest.memory, gpa(address), copy, size) == STATUS_OK &&
                !memcmp(copy, bytes, size);

    free(copy);
    return same;
}
