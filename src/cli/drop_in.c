#include "cli/drop_in.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tutti.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/variables.h"

/* Joins the variable's value, if it has one, and `entry` with a colon. */
static void extend(const char *name, const char *entry, bool goes_first)
{
    const char *old = tutti_variable_get(name, "");
    char *joined;
    if (asprintf(&joined, "%s%s%s", goes_first ? entry : old, *old ? ":" : "", goes_first ? old : entry) < 0)
        tutti_die("out of memory");
    tutti_variable_set(name, joined, true);
    free(joined);
}

void tutti_drop_in_preload(void)
{
    Dl_info loaded;
    char own[PATH_MAX], path[PATH_MAX + 16];
    if (!dladdr(tutti_version(), &loaded) || !realpath(loaded.dli_fname, own))
        tutti_die("could not find the library to preload");
    const char *folder = dirname(own);
    /* The loader splits LD_PRELOAD at spaces, and its search path only at colons. */
    bool has_space = strchr(folder, ' ');
    snprintf(path, sizeof path, "%s%slibnccl.so.2", has_space ? "" : folder, has_space ? "" : "/");
    if (has_space)
        extend("LD_LIBRARY_PATH", folder, true);
    extend("LD_PRELOAD", path, false);
    /* AddressSanitizer would refuse to start behind any preloaded library. This one replaces no allocator. */
    extend("ASAN_OPTIONS", "verify_asan_link_order=0", true);
}

int tutti_drop_in_count_gpus(void)
{
    struct tutti_platform platform;
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        fclose(stderr); /* the ranks will report a bad setting */
        _exit(tutti_platform_get(&platform) == ncclSuccess ? platform.gpu_count : 0);
    }
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

/* Gives 0 where there is no loopback interface, which only torch.distributed would miss. */
static int free_port(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t bytes = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    if (probe >= 0 && bind(probe, (struct sockaddr *)&address, bytes) == 0)
        getsockname(probe, (struct sockaddr *)&address, &bytes);
    if (probe >= 0)
        close(probe);
    return ntohs(address.sin_port);
}

int tutti_drop_in_describe_job(int ranks)
{
    tutti_variable_set_number("WORLD_SIZE", ranks);
    tutti_variable_set_number("LOCAL_WORLD_SIZE", ranks);
    tutti_variable_set("MASTER_ADDR", "127.0.0.1", false);
    if (!getenv("MASTER_PORT"))
        tutti_variable_set_number("MASTER_PORT", free_port());
    int gpus = tutti_drop_in_count_gpus();
    return gpus ? gpus : ranks;
}
