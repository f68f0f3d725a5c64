#include "tests/unit/config/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/loader/images.h"

struct rig rig;

static const char *open_file(struct config_source *source, struct config_file *file)
{
    static struct image bzimage, multiboot;
    static const uint8_t zeros[16 * KIB]; /* more than the parser reads of any file */
    static const struct config_file files[] = {
        {"vmlinuz", 0, bzimage.bytes, IMAGE_SIZE},
        {"multiboot", 0, multiboot.bytes, IMAGE_SIZE},
        {"cut", 0, bzimage.bytes, IMAGE_SIZE - 1},
        {"initrd-huge", 0, zeros, 300 * MIB},
        {"initrd", 0, zeros, 3 * MIB},
        {"empty", 0, zeros, 0},
    };

    (void)source;
    if (!multiboot.bytes[0]) {
        image_make(&bzimage, IMAGE_BZIMAGE);
        image_make(&multiboot, IMAGE_MULTIBOOT_32);
    }
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        if (!strncmp(file->name, files[i].name, strlen(files[i].name))) {
            file->bytes = files[i].bytes;
            file->size = files[i].size;
            return NULL;
        }
    }
    return CONFIG_NO_SUCH_FILE;
}

static void report(struct config_source *source, const char *message)
{
    size_t length = strlen(rig.messages);

    (void)source;
    assert_true(++rig.message_count <= CONFIG_MAX_MESSAGES);
    snprintf(rig.messages + length, sizeof(rig.messages) - length, "%s%s", length ? "\n" : "",
             message);
}

void rig_load_bytes(const void *bytes, size_t size)
{
    static char *copy;

    free(copy);
    copy = malloc(size);
    memcpy(copy, bytes, size);
    rig.messages[0] = '\0';
    rig.message_count = 0;
    config_load(&rig.config, "lab.conf", copy, size, &(struct config_source){open_file, report});
}

void rig_load(const char *text)
{
    rig_load_bytes(text, strlen(text));
}

const struct vm_config *rig_accept(const char *format, ...)
{
    static char text[16 * KIB];
    va_list arguments;

    va_start(arguments, format);
    assert_in_range(vsnprintf(text, sizeof(text), format, arguments), 0, sizeof(text) - 1);
    va_end(arguments);
    rig_load(text);
    assert_string_equal(rig.messages, "");
    assert_int_equal(rig.config.error_count, 0);
    return &rig.config.vms[0];
}

void rig_refuse(const char *text, const char *messages)
{
    rig_load(text);
    assert_string_equal(rig.messages, messages);
    assert_int_equal(rig.config.error_count, rig.message_count);
}

const char *rig_canonical(void)
{
    static char chars[16 * KIB];
    struct text text = text_over(chars, sizeof(chars));

    config_print(&rig.config, &text.sink);
    assert_true(text.length + 1 < sizeof(chars));
    return chars;
}
