/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "target.h"

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/pid.h>
#include <linux/sched/mm.h>

/*
 * The kernel does not export its check of the right to ptrace. But it makes that check, with Yama
 * and every other security module, when /proc/PID/mem is opened, and ties the file to the address
 * space that it has checked. So the proof does not outlast an execve, of a setuid program or any
 * other. The file's pointer is only compared.
 */
static bool proves_access(int mem_fd, const struct mm_struct *mm)
{
    struct file *file = fget(mem_fd);
    bool proves;

    if (!file)
        return false;
    proves = file_inode(file)->i_sb->s_magic == PROC_SUPER_MAGIC &&
             strcmp(file->f_path.dentry->d_name.name, "mem") == 0 && file->private_data == mm;
    fput(file);
    return proves;
}

struct mm_struct *target_get(pid_t pid, int mem_fd)
{
    struct task_struct *task;
    struct mm_struct *mm;

    rcu_read_lock();
    task = pid ? pid_task(find_vpid(pid), PIDTYPE_PID) : current;
    mm = task ? get_task_mm(task) : NULL;
    rcu_read_unlock();

    if (!mm)
        return ERR_PTR(-ESRCH);
    if (mm == current->mm || proves_access(mem_fd, mm))
        return mm;
    mmput(mm);
    return ERR_PTR(-EPERM);
}
