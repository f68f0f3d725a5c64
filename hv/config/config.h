/* The configuration file, parsed. It allocates nothing, so that it can run first at boot. */
#pragma once

#include "hv/lib/format.h"
#include "hv/lib/limits.h"

struct host_config {
    unsigned console; /* 1 to 4, for COM1 to COM4 */
    bool mitigations, apicv, vpid, gigabyte_pages, x2apic, pml, vmcs_shadowing, poison;
};

/* A file that the configuration names. `bytes` is set by config_load(), and lasts for ever. */
struct config_file {
    const char *name; /* as written; NULL if the key is absent */
    unsigned line;
    const uint8_t *bytes;
    size_t size;
};

struct vm_config {
    char name[MAX_VM_NAME + 1];
    bool valid; /* if not, the reason has been reported, and the VM cannot start */
    struct config_file kernel, initrd;
    const char *cmdline;
    unsigned vcpus, weight;
    uint64_t memory;      /* a multiple of FRAME_SIZE */
    unsigned memory_line; /* the section's, if the key is absent */
    bool autostart;
};

struct config {
    const char *name; /* of the file, for messages */
    struct host_config host;
    struct vm_config vms[MAX_VMS];
    unsigned vm_count;
    unsigned error_count;
};

#define CONFIG_NO_SUCH_FILE "no such file"

/* However bad the file, its messages fit the log together. */
#define CONFIG_MESSAGE_SIZE 400
#define CONFIG_MAX_MESSAGES (MAX_VMS + 41)

struct config_source {
    /* Fills in `bytes` and `size`, or returns why it cannot, such as CONFIG_NO_SUCH_FILE. */
    const char *(*open)(struct config_source *source, struct config_file *file);
    /* One whole message, such as `lab.conf:7: vm "web": ...`, without a newline. */
    void (*report)(struct config_source *source, const char *message);
};

/* Parses `text`, opens each VM's files and checks that it could boot from them. What is wrong is
 * reported and counted; the rest stays usable. `config` points into `text`, which is changed in
 * place and needs no terminator. It is left untouched if `size` exceeds MAX_CONFIG_SIZE. */
void config_load(struct config *config, const char *name, char *text, size_t size,
                 struct config_source *source);

/* The canonical form of [host] and of each valid VM, which parses to the same settings. */
void config_print(const struct config *config, struct sink *out);
