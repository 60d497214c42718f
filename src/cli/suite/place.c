#include "cli/suite/place.h"

#include <stdarg.h>

#include "cli/args.h"

enum { MESSAGE_BYTES = 1024, MOST_WARNINGS = 100, MOST_POOL_MIB = 512 };

char *tutti_place_text(struct tutti_place place, const char *text)
{
    const char *line = place.line ? tutti_text(":%d", place.line) : "";
    return tutti_text_line(tutti_text("%s%s: %s", place.file, line, text));
}

static const char *message_at(struct tutti_place place, const char *format, va_list arguments)
{
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);
    return tutti_place_text(place, message);
}

void tutti_place_refuse(struct tutti_place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = message_at(place, format, arguments);
    va_end(arguments);
    tutti_die_of_usage("%s", message);
}

void tutti_place_warn(struct tutti_place place, const char *format, ...)
{
    static size_t warnings;
    if (warnings++ == MOST_WARNINGS)
        fputs("tutti: warning: further warnings are left out\n", stderr);
    if (warnings > MOST_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "tutti: warning: %s\n", message_at(place, format, arguments));
    va_end(arguments);
}

void tutti_place_check_memory(struct tutti_place place)
{
    if (tutti_pool_bytes() > MOST_POOL_MIB * TUTTI_MIB)
        tutti_place_refuse(place, "the plan expands to more than the limit of %d MiB", MOST_POOL_MIB);
}
