/* namespaces.h: a forked child's own view of the system. */
#ifndef TESTS_FAILURES_NAMESPACES_H
#define TESTS_FAILURES_NAMESPACES_H

/* Keeps its user, as the ranks of one job do. Nothing that it then mounts shows outside. Skips the case if
 * that is not permitted. */
void namespaces_enter(int kinds);
/* Of one page. */
void tmpfs_mount(const char *path, unsigned long flags);
void file_write(const char *path, const char *text);

#endif
