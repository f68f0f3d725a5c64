#include "boot/modules.h"

#include "boot/arguments.h"
#include "hv/lib/addr.h"
#include "hv/lib/log.h"

struct module_source {
    struct config_source source;
    const struct multiboot2 *info;
};

static const char *open_module(struct config_source *source, struct config_file *file)
{
    const struct multiboot2 *info = container_of(source, struct module_source, source)->info;
    struct multiboot2_module module;

    for (unsigned i = 1; multiboot2_module(info, i, &module); i++) {
        if (arguments_name_is(module.argument, file->name)) {
            /* GRUB puts an empty module at address 0. */
            file->size = module.end - module.start;
            file->bytes = file->size ? hpa_to_pointer(hpa(module.start)) : (const uint8_t *)"";
            return NULL;
        }
    }
    return CONFIG_NO_SUCH_FILE;
}

static void report(struct config_source *source, const char *message)
{
    (void)source;
    log_message("%s", message);
}

void modules_load_config(const struct multiboot2 *info, struct config *config)
{
    static char name[256], no_text[1];
    struct module_source modules = {{open_module, report}, info};
    struct multiboot2_module module = {.argument = ""};

    if (!multiboot2_module(info, 0, &module))
        log_message("there is no configuration: give it to the boot loader as the first module");
    arguments_decode_name(*module.argument ? module.argument : "configuration", name, sizeof(name));

    size_t size = module.end - module.start;
    char *text = size ? hpa_to_pointer(hpa(module.start)) : no_text;

    config_load(config, name, text, size, &modules.source);
}
