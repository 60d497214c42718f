#include "kit/level.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BYTES ((size_t)1 << 48)
#define MOST_REPEATS 1000000000

static const char blanks[] = " \t\r\n";

/* NULL if it is unset or blank. */
static const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text && text[strspn(text, blanks)] ? text + strspn(text, blanks) : NULL;
}

/* Takes a number and the blanks around it off the start of `text`. */
static bool take_number(const char **text, size_t least, size_t most, size_t *value)
{
    char *end;
    const char *start = *text + strspn(*text, blanks);
    *value = strtoull(start, &end, 10);
    *text = end + strspn(end, blanks);
    return isdigit((unsigned char)*start) && *value >= least && *value <= most;
}

static ncclResult_t read_size(const char *name, size_t least, size_t most, size_t *value)
{
    const char *text = variable(name), *rest = text;
    if (text && (!take_number(&rest, least, most, value) || *rest))
        return tutti_kit_fail(ncclInvalidArgument, "%s is \"%.64s\", but must be a number from %zu to %zu",
                              name, text, least, most);
    return ncclSuccess;
}

static ncclResult_t read_count(const char *name, size_t least, int *count)
{
    size_t value = (size_t)*count;
    TUTTI_KIT_TRY(read_size(name, least, MOST_REPEATS, &value));
    *count = (int)value;
    return ncclSuccess;
}

static ncclResult_t read_list(const char *name, size_t least, size_t most, struct tutti_level_list *list)
{
    const char *text = variable(name), *rest = text;
    if (!text)
        return ncclSuccess;
    list->count = 0;
    while (list->count < TUTTI_LEVEL_MAX_VALUES &&
           take_number(&rest, least, most, &list->values[list->count++])) {
        if (!*rest)
            return ncclSuccess;
        if (*rest++ != ',')
            break;
    }
    return tutti_kit_fail(
        ncclInvalidArgument,
        "%s is \"%.64s\", but must be up to %d numbers from %zu to %zu, with commas between", name, text,
        TUTTI_LEVEL_MAX_VALUES, least, most);
}

static ncclResult_t read_percent(const char *name, double *percent)
{
    char *end;
    const char *text = variable(name);
    if (!text)
        return ncclSuccess;
    *percent = strtod(text, &end);
    if (end[strspn(end, blanks)] || !(*percent >= 0 && *percent <= 100))
        return tutti_kit_fail(ncclInvalidArgument, "%s is \"%.64s\", but must be a number from 0 to 100",
                              name, text);
    return ncclSuccess;
}

ncclResult_t tutti_kit_level_read(struct tutti_level *level)
{
    TUTTI_KIT_TRY(read_count("TUTTI_LEVEL", 0, &level->number));
    TUTTI_KIT_TRY(read_list("TUTTI_LEVEL_MEMORY_SIZES", 0, MOST_BYTES, &level->memory_sizes));
    TUTTI_KIT_TRY(read_list("TUTTI_LEVEL_BLOCK_SIZES", 1, TUTTI_KIT_MOST_BLOCK_THREADS, &level->block_sizes));
    TUTTI_KIT_TRY(read_count("TUTTI_LEVEL_ITERATIONS", 1, &level->iterations));
    TUTTI_KIT_TRY(read_count("TUTTI_LEVEL_WARMUPS", 0, &level->warmups));
    TUTTI_KIT_TRY(read_size("TUTTI_LEVEL_MAX_MEMORY", 1, MOST_BYTES, &level->max_memory));
    return read_percent("TUTTI_LEVEL_PERCENT", &level->percent);
}

ncclResult_t tutti_kit_level_sizes(const struct tutti_level *level, int buffers,
                                   struct tutti_level_list *sizes)
{
    sizes->count = 0;
    for (int i = 0; i < level->memory_sizes.count; i++)
        if (level->memory_sizes.values[i] <= level->max_memory / (size_t)buffers)
            sizes->values[sizes->count++] = level->memory_sizes.values[i];
    if (sizes->count == 0)
        return tutti_kit_fail(
            ncclInvalidArgument,
            "TUTTI_LEVEL_MAX_MEMORY is %zu bytes, too few for %d buffers of any of the sizes",
            level->max_memory, buffers);
    return ncclSuccess;
}

uint64_t tutti_kit_level_sample_count(const struct tutti_level *level, uint64_t space)
{
    double count = fmax(ceil((double)space * level->percent / 100), 1);
    return level->percent < 100 && count < (double)space ? (uint64_t)count : space;
}

uint64_t tutti_kit_level_sample_start(const struct tutti_level *level, uint64_t space, uint64_t index)
{
    return space ? (uint64_t)((unsigned __int128)index * space / tutti_kit_level_sample_count(level, space))
                 : 0;
}
