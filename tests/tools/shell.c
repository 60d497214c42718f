#include "shell.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

/* $1 is this program, which lies in build/test, so that a build folder may be moved. The script runs in a
 * shell of its own, whose end is not held up by any process that it leaves behind. */
static const char wrapper[] = "export BUILD=${1%/test/*} SOURCE=$2 PYTHONDONTWRITEBYTECODE=1\n"
                              "export PATH=$BUILD/bin:$PATH\n"
                              "folder=$(mktemp -d) && cd \"$folder\" || exit\n"
                              "bash -o pipefail -c \"$3\" </dev/null\n"
                              "status=$?; rm -rf \"$folder\"; exit $status";

static void read_output(FILE *file, char **text)
{
    long bytes = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    TUTTI_ASSERT(bytes >= 0);
    free(*text);
    *text = calloc(bytes + 1, 1);
    TUTTI_ASSERT(*text && pread(fileno(file), *text, bytes, 0) == bytes);
}

struct shell_result shell_run(const char *format, ...)
{
    static char *out;
    char script[4096], program[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(script, sizeof script, format, arguments);
    va_end(arguments);
    TUTTI_ASSERT(length < (int)sizeof script && realpath("/proc/self/exe", program));
    tutti_test_note("%s", script);

    FILE *file = tmpfile();
    TUTTI_ASSERT(file);
    uint64_t start_ns = tutti_now_ns();
    pid_t shell = fork();
    if (shell == 0) {
        dup2(fileno(file), STDOUT_FILENO);
        dup2(fileno(file), STDERR_FILENO);
        execlp("bash", "bash", "-c", wrapper, "bash", program, SOURCE_DIR, script, NULL);
        _exit(EXIT_FAILURE);
    }
    int status;
    TUTTI_ASSERT(shell > 0 && waitpid(shell, &status, 0) == shell && WIFEXITED(status));
    double seconds = (double)(tutti_now_ns() - start_ns) / TUTTI_SECOND_NS;
    read_output(file, &out);
    fclose(file);
    return (struct shell_result){ WEXITSTATUS(status), out, seconds };
}

void shell_check(const char *file, int line, struct shell_result result, int status, const char *text,
                 bool whole)
{
    bool found = whole ? strcmp(result.out, text) == 0 : strstr(result.out, text) != NULL;
    if (result.status != status || !found)
        tutti_test_fail(file, line, "expected status %d and %s\n%s\nbut got status %d and\n%s", status,
                        whole ? "exactly" : "somewhere", text, result.status, result.out);
}

void shell_need_command(const char *name)
{
    if (shell_run("PATH+=:/usr/sbin; command -v %s", name).status != 0)
        TUTTI_TEST_SKIP("needs %s", name);
}

void shell_need_gpu(void)
{
    if (shell_run("test \"$TUTTI_DEVICE\" != none && tutti info | grep '^GPUs  *[1-9]'").status != 0)
        TUTTI_TEST_SKIP("needs a GPU");
}
