#include "failures/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <tutti_test.h>
#include <unistd.h>

#include "support/system.h"

void file_write(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    TUTTI_ASSERT_MSG(fd >= 0 && write(fd, text, strlen(text)) > 0, "%s: %s", path, strerror(errno));
    close(fd);
}

void namespaces_enter(int kinds)
{
    char *users = text_format("%d %d 1", geteuid(), geteuid()),
         *groups = text_format("%d %d 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | kinds) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        TUTTI_TEST_SKIP("needs user namespaces: %s", strerror(errno));
    file_write("/proc/self/uid_map", users);
    file_write("/proc/self/setgroups", "deny");
    file_write("/proc/self/gid_map", groups);
    free(users);
    free(groups);
}

void tmpfs_mount(const char *path, unsigned long flags)
{
    TUTTI_ASSERT_MSG(mount("tmpfs", path, "tmpfs", flags, "size=4k") == 0, "%s: %s", path, strerror(errno));
}
