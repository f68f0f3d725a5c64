/*
 * tracking_check CASE [NAME=VALUE]...: checks libtransom from outside, for test_tracking.py. Each
 * case's file gives its options. A case prints its totals as NAME=VALUE, and fails with status 1.
 */
#include <stdio.h>
#include <string.h>

#include "support.h"

static const struct {
    const char *name;
    void (*check)(void);
} cases[] = {
    {"random", check_random},   {"race", check_race},           {"steps", check_steps},
    {"rights", check_rights},   {"privacy", check_privacy},     {"kills", check_kills},
    {"endings", check_endings}, {"arguments", check_arguments},
};

static char **options;

const char *option(const char *name, const char *otherwise)
{
    size_t length = strlen(name);

    for (char **word = options; *word; word++) {
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return *word + length + 1;
    }
    return otherwise;
}

size_t number_option(const char *name, size_t otherwise)
{
    const char *value = option(name, NULL);

    return value ? strtoul(value, NULL, 0) : otherwise;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    for (size_t i = 0; argc > 1 && i < COUNT_OF(cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            options = argv + 2;
            cases[i].check();
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "the first argument must name a case");
}
