/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* /dev/transom, and the module's start and end. An open file holds the module, and its tracker. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "hypervisor.h"
#include "log.h"
#include "tracker.h"

struct client {
    struct tracker *tracker; /* set once */
};

static bool is_supported(u32 version)
{
    return version >> 16 == TRANSOM_IOCTL_MAJOR && version <= TRANSOM_IOCTL_VERSION;
}

static long ioctl_track(struct client *client, const void __user *argument)
{
    struct transom_ioctl_track request;
    struct tracker *tracker;

    if (copy_from_user(&request, argument, sizeof(request)))
        return -EFAULT;
    if (!is_supported(request.version))
        return -EPROTO;
    tracker = tracker_create(&request);
    if (IS_ERR(tracker))
        return PTR_ERR(tracker);
    if (!cmpxchg(&client->tracker, NULL, tracker))
        return 0;
    tracker_destroy(tracker);
    return -EBUSY;
}

static long ioctl_report(struct client *client, const void __user *argument,
                         long (*action)(struct tracker *, const struct transom_ioctl_report *))
{
    struct tracker *tracker = smp_load_acquire(&client->tracker);
    struct transom_ioctl_report to;

    if (!tracker)
        return -ENXIO;
    if (copy_from_user(&to, argument, sizeof(to)))
        return -EFAULT;
    return action(tracker, &to);
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long address)
{
    const void __user *argument = (const void __user *)address;

    switch (command) {
    case TRANSOM_IOCTL_GET_VERSION:
        return TRANSOM_IOCTL_VERSION;
    case TRANSOM_IOCTL_TRACK:
        return ioctl_track(file->private_data, argument);
    case TRANSOM_IOCTL_COLLECT:
        return ioctl_report(file->private_data, argument, tracker_collect);
    case TRANSOM_IOCTL_REPEAT:
        return ioctl_report(file->private_data, argument, tracker_repeat);
    default:
        return -ENOTTY;
    }
}

static int device_open(struct inode *inode __always_unused, struct file *file)
{
    file->private_data = kzalloc(sizeof(struct client), GFP_KERNEL_ACCOUNT);
    return file->private_data ? 0 : -ENOMEM;
}

static int device_release(struct inode *inode __always_unused, struct file *file)
{
    struct client *client = file->private_data;

    if (client->tracker)
        tracker_destroy(client->tracker);
    kfree(client);
    return 0;
}

static const struct file_operations device_operations = {
    .owner = THIS_MODULE,
    .open = device_open,
    .release = device_release,
    .unlocked_ioctl = device_ioctl,
    .compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice device = {
    .minor = MISC_DYNAMIC_MINOR,
    .name = KBUILD_MODNAME,
    .fops = &device_operations,
    .mode = 0666,
};

static int __init transom_init(void)
{
    int error = hypervisor_init();

    if (error)
        return error;
    error = log_init();
    if (error)
        goto exit_hypervisor;
    error = misc_register(&device);
    if (!error)
        return 0;
    log_exit();
exit_hypervisor:
    hypervisor_exit();
    return error;
}

static void __exit transom_exit(void)
{
    misc_deregister(&device);
    log_exit();
    hypervisor_exit();
}

module_init(transom_init);
module_exit(transom_exit);

MODULE_DESCRIPTION("Dirty-page tracking for guests of the Transom hypervisor");
MODULE_LICENSE("Dual MIT/GPL");
