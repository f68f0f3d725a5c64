/* gc_host [PLUG-IN ARG...]: a program without libgc, which may open a plug-in that has it. */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define STATUS_ALONE 7

int main(int argc, char **argv)
{
    if (argc < 2) {
        puts("the host has run");
        return STATUS_ALONE;
    }

    void *plug_in = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    int (*plug_in_main)(int, char **) = plug_in ? dlsym(plug_in, "main") : NULL;

    if (!plug_in_main)
        errx(EXIT_FAILURE, "%s", dlerror());
    return plug_in_main(argc - 1, argv + 1);
}
