#include "cli/suite/bandwidth.h"

#include <stdlib.h>
#include <string.h>

#include "cli/suite/files.h"
#include "cli/suite/text.h"

enum { MOST_COLUMNS = 48, MOST_CURVES = 256, MOST_POINTS = 4096 };

/* Where a table has what. Each is 0 if it lacks that, since the size comes first. */
struct columns {
    int type, op, root, time, busbw, threads;
};

static int split(char *line, char **fields)
{
    int count = 0;
    for (char *rest, *field = strtok_r(line, TUTTI_BLANKS, &rest); field && count < MOST_COLUMNS;
         field = strtok_r(NULL, TUTTI_BLANKS, &rest))
        fields[count++] = field;
    return count;
}

static int column_named(char **titles, int count, const char *title)
{
    for (int i = 0; i < count; i++)
        if (strcmp(titles[i], title) == 0)
            return i;
    return 0;
}

static void read_comment(char **words, int count, struct columns *columns)
{
    if (count == 0 || strcmp(words[0], "size") != 0)
        return;
    int time = column_named(words, count, "time");
    *columns = (struct columns){
        column_named(words, count, "type"),  column_named(words, count, "redop"),
        column_named(words, count, "root"),  time ? time : column_named(words, count, "cputime"),
        column_named(words, count, "busbw"), column_named(words, count, "threads"),
    };
}

/* -1 for anything but a figure. */
static double figure(char **fields, int count, int column)
{
    char *end = NULL;
    double value = column < count ? strtod(fields[column], &end) : -1;
    return end && !*end && value >= 0 && value <= TUTTI_MOST_FIGURE ? value : -1;
}

static void add_point(struct tutti_curves *curves, const char *label, struct tutti_point point)
{
    size_t index = 0, at = 0;
    while (index < curves->count && strcmp(curves->items[index].label, label) != 0)
        index++;
    if (index == MOST_CURVES)
        return;
    if (index == curves->count) {
        curves->items = tutti_pool_grow(curves->items, curves->count, sizeof *curves->items);
        curves->items[curves->count++].label = tutti_text("%s", label);
    }
    struct tutti_curve *curve = &curves->items[index];
    while (at < curve->count && curve->points[at].bytes < point.bytes)
        at++;
    if (at < curve->count && curve->points[at].bytes == point.bytes) {
        if (point.time_us < curve->points[at].time_us)
            curve->points[at] = point;
    } else if (curve->count < MOST_POINTS) {
        curve->points = tutti_pool_grow(curve->points, curve->count, sizeof point);
        memmove(curve->points + at + 1, curve->points + at, (curve->count++ - at) * sizeof point);
        curve->points[at] = point;
    }
}

static void read_row(char **fields, int count, struct columns columns, struct tutti_curves *curves)
{
    struct tutti_point point = { figure(fields, count, 0), figure(fields, count, columns.time),
                                 figure(fields, count, columns.busbw), 0 };
    if (!columns.time || !columns.busbw || point.bytes < 1 || point.time_us < TUTTI_LEAST_TIME_US ||
        point.busbw < 0)
        return;
    char label[TUTTI_LOG_LINE_BYTES] = "";
    const struct {
        int column;
        const char *before, *blank;
    } parts[] = { { columns.type, "", "" },
                  { columns.op, " ", "none" },
                  { columns.root, ", root ", "-1" },
                  { columns.threads, ", threads ", "" } };
    for (size_t i = 0; i < TUTTI_COUNT_OF(parts); i++)
        if (parts[i].column && parts[i].column < count &&
            strcmp(fields[parts[i].column], parts[i].blank) != 0)
            snprintf(label + strlen(label), sizeof label - strlen(label), "%s%s", parts[i].before,
                     fields[parts[i].column]);
    add_point(curves, label, point);
}

struct reading {
    struct columns columns;
    struct tutti_curves curves;
};

static void read_line(void *context, char *line)
{
    struct reading *reading = context;
    char *fields[MOST_COLUMNS];
    if (*line == '#')
        read_comment(fields, split(line + 1, fields), &reading->columns);
    else if (reading->columns.busbw)
        read_row(fields, split(line, fields), reading->columns, &reading->curves);
}

struct tutti_curves tutti_curves_read(const char *log)
{
    struct reading reading = { 0 };
    tutti_file_scan(log, read_line, &reading);
    return reading.curves;
}

const char *tutti_size_text(double bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < TUTTI_COUNT_OF(units); unit++)
        bytes /= 1024;
    return tutti_text("%.4g %s", bytes, units[unit]);
}
