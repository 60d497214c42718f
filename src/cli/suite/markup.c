#include "cli/suite/markup.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "base/json.h"

static void write_escaped(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        int length = tutti_utf8_length(at);
        bool is_no_character =
            length == 3 && at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe; /* XML bars two */
        if (length && !is_no_character) {
            fwrite(at, 1, (size_t)length, out);
            at += length - 1;
        } else if (*at >= 0x80 || (iscntrl(*at) && *at != '\n' && *at != '\t')) {
            fputs("&#xfffd;", out);
        } else if (strchr("<>&\"'", *at)) {
            fprintf(out, "&#%d;", *at);
        } else {
            putc_unlocked(*at, out);
        }
    }
}

void tutti_markup_print(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *mark; (mark = strstr(format, "%s")); format = mark + 2) {
        fwrite(format, 1, (size_t)(mark - format), out);
        write_escaped(out, va_arg(arguments, const char *));
    }
    fputs(format, out);
    va_end(arguments);
}
