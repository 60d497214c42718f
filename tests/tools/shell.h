/* shell.h: runs the tools as a user would, from a shell.
 *
 * A script starts in an empty folder of its own, with build/bin first in PATH, and with $BUILD and $SOURCE
 * set. Its standard input is empty. */
#ifndef TUTTI_TESTS_TOOLS_SHELL_H
#define TUTTI_TESTS_TOOLS_SHELL_H

#include <tutti_test.h>

struct shell_result {
    int status;      /* as the shell gives it */
    const char *out; /* standard output and error together; valid until the next script */
    double seconds;
};

TUTTI_TEST_PRINTF(1) struct shell_result shell_run(const char *format, ...);

void shell_check(const char *file, int line, struct shell_result result, int status, const char *text,
                 bool whole);

/* The script ends with this status, and prints exactly this text. */
#define ASSERT_PRINTS(status, text, ...) \
    shell_check(__FILE__, __LINE__, shell_run(__VA_ARGS__), status, text, true)
/* The same, with the text anywhere in what it prints. */
#define ASSERT_MENTIONS(status, text, ...) \
    shell_check(__FILE__, __LINE__, shell_run(__VA_ARGS__), status, text, false)

/* Before a command, preloads one of the tests' libraries. */
#define PRELOADED(name) \
    "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 LD_PRELOAD=$BUILD/test/lib" name ".so "
/* This one makes its allreduce give one wrong value: see corrupt.c. */
#define CORRUPTED PRELOADED("corrupt")

/* An option for a case whose scripts make host ranks. */
#define ON_HOST .env = { "TUTTI_DEVICE=none" }

void shell_need_gpu(void);
void shell_need_command(const char *name);

#endif
