/* printable.h: which characters of a file may reach a terminal. */
#ifndef TUTTI_CLI_PRINTABLE_H
#define TUTTI_CLI_PRINTABLE_H

#include <ctype.h>

#include "base/json.h"

/* The length of the printable UTF-8 character that `text` starts with, or 0. */
static inline size_t tutti_printable_bytes(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    if (*at < 0x80)
        return !iscntrl(*at);
    bool is_control = at[0] == 0xc2 && at[1] < 0xa0; /* U+009B does the work of ESC [ */
    return is_control ? 0 : (size_t)tutti_utf8_length(at);
}

#endif
