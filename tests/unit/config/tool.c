/* transom-check, on real files. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/config/rig.h"
#include "tests/unit/loader/images.h"

static char folder[] = "/tmp/transom-check-XXXXXX";
static char output[4 * KIB];
static size_t output_length;

static void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");

    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void write_config(const char *text)
{
    write_file("lab/lab.conf", text, strlen(text));
}

/* Returns the exit status, and leaves the standard output in `output`. */
static int run(const char *command)
{
    FILE *pipe = popen(command, "r");

    assert_non_null(pipe);
    output_length = fread(output, 1, sizeof(output) - 1, pipe);
    output[output_length] = '\0';

    int status = pclose(pipe);

    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

#define CHECK(arguments)  run("\"$CHECKER\" " arguments)
#define ERRORS(arguments) CHECK(arguments " 2>&1 >/dev/null")

static int make_folder(void **state)
{
    static struct image image;

    (void)state;
    if (!mkdtemp(folder) || chdir(folder) || mkdir("lab", 0700) || mkfifo("lab/fifo", 0600))
        return -1;
    image_make(&image, IMAGE_BZIMAGE);
    write_file("lab/vmlinuz", image.bytes, IMAGE_SIZE);
    write_file("lab/cut", image.bytes, IMAGE_SIZE - 1);
    write_file("lab/empty", "", 0);
    return setenv("CHECKER", CHECKER, 1) || setenv("FOLDER", folder, 1);
}

static int remove_folder(void **state)
{
    (void)state;
    return run("rm -r \"$FOLDER\"");
}

static void files_are_found_beside_the_configuration_or_by_absolute_name(void **state)
{
    char chars[KIB];

    (void)state;
    snprintf(chars, sizeof(chars), VM "initrd = %s/lab/cut\n", folder);
    write_config(chars);
    assert_int_equal(CHECK("lab/lab.conf"), 0);
    assert_non_null(strstr(output, "\n[vm web]\nkernel  = vmlinuz\ninitrd  = /tmp/"));
}

static void errors_are_the_parsers_own_and_leave_no_output(void **state)
{
    static const char text[] = VM "memory = 8M\n[vm a]\nkernel = cut\n[vm b]\nkernel = gone\n"
                                  "initrd = empty\nsize = 1\n";

    (void)state;
    write_config(text);
    rig_load(text);
    assert_int_equal(rig.message_count, 5);
    assert_int_equal(ERRORS("lab/lab.conf"), 1);
    output[output_length - 1] = '\0';
    assert_string_equal(output, rig.messages);
    assert_int_equal(CHECK("lab/lab.conf 2>/dev/null"), 1);
    assert_string_equal(output, "");
}

static void folder_or_fifo_is_refused_without_waiting(void **state)
{
    (void)state;
    write_config("[vm a]\nkernel = .\ninitrd = fifo");
    assert_int_equal(ERRORS("lab/lab.conf"), 1);
    assert_string_equal(output, "lab.conf:2: vm \"a\": kernel = .: it is a folder, not a file\n"
                                "lab.conf:3: vm \"a\": initrd = fifo: it is not a regular file\n");
}

static void files_lists_each_name_once_even_from_a_bad_configuration(void **state)
{
    static const char names[] = "vmlinuz\0not here";

    (void)state;
    write_config(VM "junk\n[vm a]\nkernel = vmlinuz\ninitrd = \"not here\"");
    assert_int_equal(CHECK("--files lab/lab.conf"), 0);
    assert_int_equal(output_length, sizeof(names));
    assert_memory_equal(output, names, sizeof(names));
}

static void missing_or_endless_configuration_is_refused(void **state)
{
    (void)state;
    assert_int_equal(ERRORS("gone.conf"), 1);
    assert_string_equal(output, "gone.conf: no such file\n");
    assert_int_equal(ERRORS("/dev/zero"), 1);
    assert_string_equal(output, "zero: the file is too large; the limit is 1 MiB\n");
}

static void wrong_arguments_give_the_usage(void **state)
{
    (void)state;
    assert_int_equal(ERRORS("--files"), 2);
    assert_non_null(strstr(output, "usage:"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_found_beside_the_configuration_or_by_absolute_name),
        cmocka_unit_test(errors_are_the_parsers_own_and_leave_no_output),
        cmocka_unit_test(folder_or_fifo_is_refused_without_waiting),
        cmocka_unit_test(files_lists_each_name_once_even_from_a_bad_configuration),
        cmocka_unit_test(missing_or_endless_configuration_is_refused),
        cmocka_unit_test(wrong_arguments_give_the_usage),
    };

    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
