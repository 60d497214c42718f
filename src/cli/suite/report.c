#include "cli/suite/report.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/suite/paths.h"

const char *tutti_report_time(const struct tutti_run *run)
{
    char text[32];
    strftime(text, sizeof text, "%FT%TZ", gmtime(&run->started));
    return tutti_text("%s", text);
}

const char *tutti_report_host(void)
{
    struct utsname system;
    return uname(&system) ? "" : tutti_text("%s", system.nodename);
}

static const struct {
    const char *name;
    void (*write)(FILE *out, const struct tutti_run *run);
} formats[TUTTI_SUITE_FORMAT_COUNT] = {
    [TUTTI_SUITE_JSON] = { "results.json", tutti_results_json_write },
    [TUTTI_SUITE_JUNIT] = { "junit.xml", tutti_junit_write },
    [TUTTI_SUITE_TAP] = { "results.tap", tutti_tap_write },
    [TUTTI_SUITE_HTML] = { "report.html", tutti_html_write },
};

const char *tutti_report_path(const struct tutti_run *run, enum tutti_suite_format format)
{
    const char *given = run->suite->options->report_paths[format];
    return given ? given : tutti_path_from(run->folder, formats[format].name);
}

static void claim(const char *path, struct tutti_words taken)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return; /* its reader would take a close for the end */
    tutti_path_create(tutti_path_folder(path));
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (file < 0)
        tutti_die_of_usage("cannot write %s: %s", path, strerror(errno));
    close(file);
    for (size_t i = 0; i < taken.count; i++)
        if (tutti_paths_are_one_file(path, taken.items[i]))
            tutti_die_of_usage("a report would overwrite %s, which this run also uses", taken.items[i]);
}

void tutti_reports_prepare(const struct tutti_run *run)
{
    struct tutti_words taken = { 0 };
    tutti_words_extend(&taken, run->suite->files);
    if (run->baseline)
        tutti_words_add(&taken, run->baseline->file);
    for (int format = 0; format < TUTTI_SUITE_FORMAT_COUNT; format++) {
        claim(tutti_report_path(run, format), taken);
        tutti_words_add(&taken, tutti_report_path(run, format));
    }
    for (int format = 0; format < TUTTI_SUITE_FORMAT_COUNT; format++)
        if (truncate(tutti_report_path(run, format), 0) && errno != EINVAL) /* a pipe or a device */
            tutti_die("cannot empty %s: %s", tutti_report_path(run, format), strerror(errno));
}

bool tutti_reports_write(const struct tutti_run *run)
{
    bool all_written = true;
    for (int format = 0; format < TUTTI_SUITE_FORMAT_COUNT; format++) {
        const char *path = tutti_report_path(run, format);
        FILE *out = fopen(path, "we");
        if (out)
            formats[format].write(out, run);
        if (!out || (ferror(out) | fclose(out))) {
            fprintf(stderr, "tutti: cannot write %s: %s\n", path, strerror(errno));
            all_written = false;
        }
    }
    return all_written;
}
