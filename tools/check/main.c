/* transom-check: runs the hypervisor's own parser on a configuration file, under Linux. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hv/config/config.h"

#define EXIT_USAGE 2

static const char usage[] =
    "usage: transom-check CONFIG          print its settings in canonical form, or its errors\n"
    "       transom-check --files CONFIG  print the files that it names, each ended by NUL\n";

/* Finds files beside the configuration. */
struct checker {
    struct config_source source;
    int folder;
};

/* Prints the names of files instead of opening them. */
struct lister {
    struct config_source source;
    const char **names;
    size_t count;
};

void panic(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("transom-check: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

static NORETURN void fail(const char *subject)
{
    fprintf(stderr, "%s: %s\n", subject, errno == ENOENT ? CONFIG_NO_SUCH_FILE : strerror(errno));
    exit(EXIT_FAILURE);
}

static const char *map_file(int descriptor, struct config_file *file)
{
    struct stat status;

    if (fstat(descriptor, &status))
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? "it is a folder, not a file" : "it is not a regular file";
    file->size = status.st_size;
    if (!file->size)
        return NULL;
    file->bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return file->bytes == MAP_FAILED ? strerror(errno) : NULL;
}

static const char *open_file(struct config_source *source, struct config_file *file)
{
    const struct checker *checker = container_of(source, struct checker, source);
    /* Opening a FIFO would otherwise wait for a writer. */
    int descriptor = openat(checker->folder, file->name, O_RDONLY | O_NONBLOCK);

    if (descriptor < 0) {
        bool missing = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;

        return missing ? CONFIG_NO_SUCH_FILE : strerror(errno);
    }

    const char *problem = map_file(descriptor, file);

    close(descriptor);
    return problem;
}

static void print_error(struct config_source *source, const char *message)
{
    (void)source;
    fprintf(stderr, "%s\n", message);
}

static const char *list_file(struct config_source *source, struct config_file *file)
{
    struct lister *lister = container_of(source, struct lister, source);

    for (size_t i = 0; i < lister->count; i++) {
        if (!strcmp(lister->names[i], file->name))
            return CONFIG_NO_SUCH_FILE;
    }
    lister->names = reallocarray(lister->names, lister->count + 1, sizeof(*lister->names));
    if (!lister->names)
        fail("transom-check");
    lister->names[lister->count++] = file->name;
    fwrite(file->name, 1, strlen(file->name) + 1, stdout);
    return CONFIG_NO_SUCH_FILE;
}

static void ignore_error(struct config_source *source, const char *message)
{
    (void)source;
    (void)message;
}

static void write_stdout(struct sink *sink, const char *text, size_t length)
{
    (void)sink;
    fwrite(text, 1, length, stdout);
}

static const struct config *load(const char *path, struct config_source *source)
{
    static char text[MAX_CONFIG_SIZE + 1]; /* one byte more shows that the file is too large */
    static struct config config;
    const char *slash = strrchr(path, '/');
    FILE *file = fopen(path, "rb");

    if (!file)
        fail(path);

    size_t size = fread(text, 1, sizeof(text), file);

    if (ferror(file))
        fail(path);
    fclose(file);
    config_load(&config, slash ? slash + 1 : path, text, size, source);
    return &config;
}

static int check(const char *path)
{
    char *copy = strdup(path);
    struct checker checker = {{open_file, print_error}, -1};

    if (copy)
        checker.folder = open(dirname(copy), O_PATH | O_DIRECTORY);
    if (checker.folder < 0)
        fail(path);
    free(copy);

    const struct config *config = load(path, &checker.source);

    close(checker.folder);
    if (config->error_count)
        return EXIT_FAILURE;
    config_print(config, &(struct sink){write_stdout});
    return EXIT_SUCCESS;
}

static int list_files(const char *path)
{
    struct lister lister = {.source = {list_file, ignore_error}};

    load(path, &lister.source);
    free(lister.names);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = EXIT_SUCCESS;

    if (argc == 2 && !strcmp(argv[1], "--help")) {
        fputs(usage, stdout);
    } else if (argc == 2 && strcmp(argv[1], "--files") != 0) {
        status = check(argv[1]);
    } else if (argc == 3 && !strcmp(argv[1], "--files")) {
        status = list_files(argv[2]);
    } else {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    if (fflush(stdout) || ferror(stdout))
        fail("standard output");
    return status;
}
