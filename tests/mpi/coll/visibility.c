#include "visibility.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "numbers.h"
#include "report.h"

#define AFFINITY "MTEST_GPU_VISIBILITY_AFFINITY"
#define DEVICE_COUNT "MTEST_GPU_VISIBILITY_DEVICE_COUNT"
#define SUBDEVICE_COUNT "MTEST_GPU_VISIBILITY_SUBDEVICE_COUNT"
#define VISIBLE "CUDA_VISIBLE_DEVICES"

/* CUDA has no sub-devices, so they only decide how many neighbouring ranks share a device. */
static const struct affinity {
    const char *name;
    bool needs_subdevices, has_rank_per_subdevice;
} affinities[] = {
    { "CONTIGUOUS_DEVICE", false, false },
    { "CONTIGUOUS_SUBDEVICE", true, true },
    { "CONTIGUOUS_SINGLE_SUBDEVICE", true, false },
    { "CONTIGUOUS_MULTI_SUBDEVICE", true, false },
};

static int given_device = -1;

static const char *getenv_in_either_case(const char *name)
{
    char lower[64] = { 0 };
    for (size_t i = 0; name[i] && i + 1 < sizeof lower; i++)
        lower[i] = (char)tolower(name[i]);
    const char *value = getenv(name);
    return value ? value : getenv(lower);
}

/* Returns 0 if the variable is not set. */
static int count_from(const char *name)
{
    const char *text = getenv_in_either_case(name);
    return text ? number_parse(text, 1, name) : 0;
}

static const struct affinity *affinity_named(const char *name)
{
    for (size_t i = 0; i < sizeof affinities / sizeof *affinities; i++)
        if (strcasecmp(name, affinities[i].name) == 0)
            return &affinities[i];
    report_fatal(AFFINITY ": '%s' is not %s, %s, %s or %s", name, affinities[0].name, affinities[1].name,
                 affinities[2].name, affinities[3].name);
}

static int local_rank(void)
{
    static const char *const names[] = { "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK" };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *text = getenv(names[i]);
        if (text)
            return number_parse(text, 0, names[i]);
    }
    report_fatal(AFFINITY " needs a launcher that sets %s or %s", names[0], names[1]);
}

/* A list that is there already holds the GPUs that the job may use, so `device` counts within it. */
static void show_only(int device)
{
    char entry[128];
    const char *allowed = getenv(VISIBLE);
    if (allowed) {
        for (int skipped = 0; skipped < device; skipped++) {
            allowed = strchr(allowed, ',');
            if (!allowed)
                report_fatal(DEVICE_COUNT " is more than " VISIBLE " lists");
            allowed++;
        }
        snprintf(entry, sizeof entry, "%.*s", (int)strcspn(allowed, ","), allowed);
    } else {
        snprintf(entry, sizeof entry, "%d", device);
    }
    if (setenv(VISIBLE, entry, 1) != 0)
        report_fatal("cannot set " VISIBLE);
    given_device = device;
}

void visibility_apply(void)
{
    const char *name = getenv_in_either_case(AFFINITY);
    if (!name)
        return;
    const struct affinity *affinity = affinity_named(name);
    int devices = count_from(DEVICE_COUNT);
    int subdevices = affinity->needs_subdevices ? count_from(SUBDEVICE_COUNT) : 1;
    if (devices && subdevices)
        show_only(local_rank() / (affinity->has_rank_per_subdevice ? subdevices : 1) % devices);
}

int visibility_device(void)
{
    return given_device;
}

void visibility_report(void)
{
    const char *name = getenv_in_either_case(AFFINITY), *visible = getenv(VISIBLE);
    if (name)
        report_note(AFFINITY "=%s%s: " VISIBLE "=%s", name,
                    given_device < 0 ? " does nothing without its counts" : "",
                    visible ? visible : "(unset)");
}
