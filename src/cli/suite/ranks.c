#include "cli/suite/ranks.h"

#include <stdlib.h>
#include <string.h>

#include "cli/suite/files.h"
#include "cli/variables.h"

void tutti_sites_add(struct tutti_sites *sites, const char *stated)
{
    sites->is_stated |= *stated != '\0';
    sites->host |= strcmp(stated, "host") == 0;
    sites->own_gpu |= strcmp(stated, "own GPU") == 0;
    sites->shared_gpu |= strcmp(stated, "shared GPU") == 0;
}

/* What `tutti perf` or rocshmem_functional_tests prints above its table. */
struct head {
    bool is_on_host;
    long gpu_ranks;
    uint64_t devices; /* a bit for each that a rank is listed on */
};

static void read_line(void *context, char *line)
{
    struct head *head = context;
    if (*line != '#')
        return;
    const char *ranks = tutti_text_after(line, "# GPU ranks: "), *colon = strchr(line, ':');
    const char *device = tutti_text_after(line, "#  Rank ") ? strstr(line, " device ") : NULL;
    head->is_on_host |= tutti_text_after(line, "# host ranks: ") || strstr(line, " PEs on the host,");
    if (ranks || (colon && strstr(line, " PEs on the GPU,")))
        head->gpu_ranks = strtol(ranks ? ranks : colon + 1, NULL, 10);
    if (device)
        head->devices |= UINT64_C(1) << (strtoul(device + strlen(" device "), NULL, 10) % 64);
}

static struct tutti_sites read_head(const struct tutti_suite *suite, int nodes, const char *log)
{
    struct head head = { 0 };
    struct tutti_sites sites = { 0 };
    tutti_file_scan(log, read_line, &head);
    if (head.is_on_host)
        tutti_sites_add(&sites, "host");
    if (head.gpu_ranks > 0) {
        long gpus = head.devices ? __builtin_popcountll(head.devices) : suite->count_gpus();
        tutti_sites_add(&sites, head.gpu_ranks > gpus * nodes ? "shared GPU" : "own GPU");
    }
    return sites;
}

/* An MPI program's calls are those of host ranks or of GPU ranks, by where each one's buffers are. */
static const char *describe_machine(const struct tutti_suite *suite, const struct tutti_suite_launch *launch,
                                    const struct tutti_map *environment)
{
    const char *device = tutti_map_get(environment, "TUTTI_DEVICE");
    device = device ? device : tutti_variable_get("TUTTI_DEVICE", "");
    if (strcmp(device, "none") == 0 || suite->count_gpus() == 0)
        return "host ranks";
    return launch->ranks > suite->count_gpus() * launch->nodes ? "more processes than GPUs" : "";
}

const char *tutti_sites_describe(struct tutti_sites sites, const struct tutti_suite *suite,
                                 const struct tutti_suite_launch *launch, const struct tutti_map *environment,
                                 const char *log)
{
    if (!sites.is_stated)
        sites = read_head(suite, launch->nodes, log);
    if (!sites.is_stated)
        return describe_machine(suite, launch, environment);
    struct tutti_words parts = { 0 };
    if (sites.host)
        tutti_words_add(&parts, "host ranks");
    if (sites.own_gpu || sites.shared_gpu)
        tutti_words_add(&parts, sites.shared_gpu ? "ranks share a GPU" : "a GPU for each rank");
    return tutti_words_join(parts, "; ");
}
