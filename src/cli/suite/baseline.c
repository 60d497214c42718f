#include "cli/suite/baseline.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "cli/args.h"
#include "cli/suite/paths.h"
#include "cli/suite/shown.h"

/* One size can be slow by chance. */
enum { SIZES_IN_A_ROW = 3 };

static const char *key_of(const char *suite, const char *name)
{
    return tutti_text("%s\n%s", suite, name);
}

static double number_in(const struct tutti_node *map, const char *key)
{
    return tutti_node_number(tutti_node_get(map, key), -1, 0, TUTTI_MOST_FIGURE);
}

/* Returns the test's times, each under its curve's label and its size. */
static const struct tutti_map *read_times(const struct tutti_node *test)
{
    struct tutti_map *times = tutti_pool_take(sizeof *times);
    struct tutti_node curves = tutti_node_list(tutti_node_get(test, "curves"));
    for (size_t i = 0; i < curves.count; i++) {
        const char *label = tutti_node_text(tutti_node_get(curves.items[i], "label"), "");
        struct tutti_node points = tutti_node_list(tutti_node_get(curves.items[i], "points"));
        for (size_t j = 0; j < points.count; j++) {
            double *time_us = tutti_pool_take(sizeof *time_us);
            *time_us = number_in(points.items[j], "time_us");
            tutti_map_put(times, key_of(label, tutti_text("%.0f", number_in(points.items[j], "bytes"))),
                          time_us);
        }
    }
    return times;
}

struct record {
    double seconds;
    const struct tutti_map *times;
};

const struct tutti_baseline *tutti_baseline_load(const char *path, double tolerance_percent)
{
    const char *problem;
    path = tutti_path_is_folder(path) ? tutti_path_from(path, "results.json") : path;
    const struct tutti_node *root = tutti_node_load(path, &problem);
    if (!root)
        tutti_die_of_usage("%s", problem);
    if (strcmp(tutti_node_text(tutti_node_get(root, "format"), ""), "tutti-suite-results") != 0)
        tutti_place_refuse(root->place, "--baseline takes the results.json of an earlier run");
    const struct tutti_node *version = tutti_node_need(root, "version", "the file");
    if (tutti_node_integer(version, 0, 1, INT_MAX) > TUTTI_RESULTS_VERSION)
        tutti_place_refuse(version->place, "version %s is from a later release; this one reads up to %d",
                           version->text, TUTTI_RESULTS_VERSION);

    struct tutti_baseline *baseline = tutti_pool_take(sizeof *baseline);
    *baseline = (struct tutti_baseline){ .file = path, .tolerance_percent = tolerance_percent };
    struct tutti_node tests = tutti_node_list(tutti_node_get(root, "tests"));
    for (size_t i = 0; i < tests.count; i++) {
        const struct tutti_node *test = tests.items[i];
        struct record *record = tutti_pool_take(sizeof *record);
        *record = (struct record){ number_in(test, "seconds"), read_times(test) };
        tutti_map_put(&baseline->tests,
                      key_of(tutti_node_text(tutti_node_get(test, "suite"), ""),
                             tutti_node_text(tutti_node_get(test, "name"), "")),
                      record);
    }
    return baseline;
}

static const struct record *record_of(const struct tutti_baseline *baseline,
                                      const struct tutti_suite_test *test)
{
    return tutti_map_get(&baseline->tests,
                         key_of(tutti_shown_text(test->suite), tutti_shown_text(test->name)));
}

double tutti_baseline_seconds(const struct tutti_baseline *baseline, const struct tutti_suite_test *test)
{
    const struct record *record = record_of(baseline, test);
    return record ? record->seconds : -1;
}

/* Neighbouring sizes that are all too slow. */
struct stretch {
    const char *label;
    size_t sizes;
    double from, to;
    double log_sum; /* of the times' ratios */
};

static void find_worst(const struct tutti_curve *curve, double tolerance_percent, struct stretch *worst)
{
    const struct tutti_point *end = curve->points + curve->count;
    size_t compared = 0;
    for (const struct tutti_point *point = curve->points; point < end; point++)
        compared += point->baseline_us > 0;

    struct stretch now = { 0 };
    for (const struct tutti_point *point = curve->points; point < end; point++) {
        if (point->baseline_us <= 0)
            continue;
        double ratio = point->time_us / point->baseline_us;
        if (ratio > 1 + tolerance_percent / 100)
            now = (struct stretch){ curve->label, now.sizes + 1, now.sizes ? now.from : point->bytes,
                                    point->bytes, now.log_sum + log(ratio) };
        else
            now = (struct stretch){ 0 };
        if (now.sizes >= tutti_min(compared, SIZES_IN_A_ROW) && now.log_sum > worst->log_sum)
            *worst = now;
    }
}

const char *tutti_baseline_compare(const struct tutti_baseline *baseline, const struct tutti_suite_test *test,
                                   struct tutti_curves *curves)
{
    const struct record *record = record_of(baseline, test);
    struct stretch worst = { 0 };
    for (size_t i = 0; record && i < curves->count; i++) {
        struct tutti_curve *curve = &curves->items[i];
        const char *label = tutti_shown_text(curve->label); /* as it is stored */
        for (struct tutti_point *point = curve->points; point < curve->points + curve->count; point++) {
            const double *time_us =
                tutti_map_get(record->times, key_of(label, tutti_text("%.0f", point->bytes)));
            point->baseline_us = time_us && *time_us >= TUTTI_LEAST_TIME_US ? *time_us : 0;
        }
        find_worst(curve, baseline->tolerance_percent, &worst);
    }
    if (!worst.sizes)
        return NULL;
    return tutti_text("%s takes %.0f%% longer than the baseline, from %s to %s", worst.label,
                      100 * expm1(worst.log_sum / (double)worst.sizes), tutti_size_text(worst.from),
                      tutti_size_text(worst.to));
}
