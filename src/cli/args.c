#include "cli/args.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Skips the exit handlers, because other threads may be inside a collective. */
static _Noreturn void die(int status, const char *format, va_list arguments)
{
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    fflush(NULL);
    _exit(status);
}

void tutti_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    die(EXIT_FAILURE, format, arguments);
}

void tutti_die_of_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    die(TUTTI_EXIT_USAGE, format, arguments);
}

void tutti_require(ncclResult_t result, const char *attempt)
{
    if (result != ncclSuccess)
        tutti_die("cannot %s: %s", attempt, ncclGetLastError(NULL));
}

void *tutti_allocate(size_t count, size_t element_bytes)
{
    void *memory = calloc(tutti_max(count, 1), element_bytes);
    if (!memory)
        tutti_die("cannot allocate %zu times %zu bytes", count, element_bytes);
    return memory;
}

static void spell(const struct option *option, char flag[TUTTI_FLAG_BYTES])
{
    if (option->val <= CHAR_MAX)
        snprintf(flag, TUTTI_FLAG_BYTES, "-%c (--%s)", option->val, option->name);
    else
        snprintf(flag, TUTTI_FLAG_BYTES, "--%s", option->name);
}

int tutti_args_next(int argc, char **argv, const struct option *options, char flag[TUTTI_FLAG_BYTES])
{
    char letters[2 * CHAR_MAX] = "+:";
    char *end = strchr(letters, '\0');
    for (const struct option *option = options; option->name; option++) {
        if (option->val > CHAR_MAX)
            continue;
        *end++ = (char)option->val;
        if (option->has_arg)
            *end++ = ':';
    }

    const char *word = argv[optind];
    int found = getopt_long(argc, argv, letters, options, NULL);
    if (found == '?')
        tutti_die_of_usage("'%s' is not an option; --help lists them", word);
    for (const struct option *option = options; option->name; option++)
        if (option->val == (found == ':' ? optopt : found))
            spell(option, flag);
    if (found == ':')
        tutti_die_of_usage("%s needs a value", flag);
    return found;
}

int tutti_args_next_among(int argc, char **argv, const struct option *options, char flag[TUTTI_FLAG_BYTES],
                          char **operands, int *operand_count)
{
    for (bool options_are_over = false; optind < argc;) {
        int before = optind, found = options_are_over ? -1 : tutti_args_next(argc, argv, options, flag);
        if (found != -1)
            return found;
        options_are_over |= optind > before; /* it has passed a -- */
        if (optind < argc)
            operands[(*operand_count)++] = argv[optind++];
    }
    return -1;
}

long tutti_args_integer(const char *flag, const char *text, long least, long most)
{
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    if (errno || end == text || *end || value < least || value > most)
        tutti_die_of_usage("%s takes an integer from %ld to %ld, not '%s'", flag, least, most, text);
    return value;
}

double tutti_args_number(const char *flag, const char *text, double least, double most)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        tutti_die_of_usage("%s takes a number from %g to %g, not '%s'", flag, least, most, text);
    return value;
}

size_t tutti_args_bytes(const char *flag, const char *text)
{
    static const char suffixes[] = "KMG";
    const double most = 0x1p48;

    char *end;
    double bytes = strtod(text, &end);
    const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
    if (suffix) {
        bytes *= (double)(TUTTI_KIB << (10 * (suffix - suffixes)));
        end++;
    }
    if (!isdigit((unsigned char)text[0]) || *end || bytes > most)
        tutti_die_of_usage("%s takes a size such as 8, 32K, 1M or 2G, not '%s'", flag, text);
    return (size_t)bytes;
}

int tutti_args_choice(const char *flag, const char *text, const char *const *names, size_t count)
{
    char list[512] = "";
    for (size_t i = 0; i < count; i++) {
        if (strcmp(text, names[i]) == 0)
            return (int)i;
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", names[i]);
    }
    tutti_die_of_usage("%s takes one of %s, not '%s'", flag, list, text);
}
