#include "cli/suite/unquote.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cli/suite/pool.h"

static char *put_utf8(char *to, uint32_t point)
{
    static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *to++ = (char)(leads[tail] | point >> 6 * tail);
    while (tail-- > 0)
        *to++ = (char)(0x80 | (point >> 6 * tail & 0x3f));
    return to;
}

/* Moves `at` from a backslash to the end of its escape. */
static uint32_t take_escape(const char **at)
{
    static const uint32_t named[UINT8_MAX + 1] = {
        ['a'] = '\a', ['b'] = '\b', ['t'] = '\t', ['n'] = '\n', ['v'] = '\v',   ['f'] = '\f',
        ['r'] = '\r', ['e'] = 0x1b, ['N'] = 0x85, ['_'] = 0xa0, ['L'] = 0x2028, ['P'] = 0x2029,
    };
    uint8_t letter = (uint8_t)(*at)[1];
    size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    char hex[9] = "";
    memcpy(hex, *at + 2, digits);
    *at += 2 + digits;
    if (digits || letter == '0')
        return (uint32_t)strtoul(hex, NULL, 16);
    return named[letter] ? named[letter] : letter;
}

const char *tutti_unquote(char quote, const char *inside, size_t bytes)
{
    char *text = tutti_pool_take(bytes + bytes / 2 + 1), *to = text; /* \L and \P grow by half */
    for (const char *at = inside; at < inside + bytes;) {
        bool is_escape = quote == '"' && *at == '\\', is_joint = is_escape && at[1] == '\n';
        size_t blanks = strspn(at + is_joint, " \t\n"), breaks = 0;
        for (size_t i = 0; i < blanks; i++)
            breaks += at[is_joint + i] == '\n';

        if (breaks) {
            /* The first break folds into a space, or into nothing if it is escaped or others follow. */
            if (breaks == 1 && !is_joint)
                *to++ = ' ';
            to = (char *)memset(to, '\n', breaks - 1) + breaks - 1;
            at += is_joint + blanks;
        } else if (blanks) {
            to = mempcpy(to, at, blanks);
            at += blanks;
        } else if (is_escape && (uint8_t)at[1] >= 0x80) {
            at++; /* under %YAML 1.1, some wide blanks escape to themselves */
        } else if (is_escape) {
            uint32_t point = take_escape(&at);
            if (point >= 0xd800 && point < 0xdc00)
                point = 0x10000 + ((point - 0xd800) << 10) + (take_escape(&at) - 0xdc00);
            to = put_utf8(to, point);
        } else {
            *to++ = *at;
            at += *at == quote ? 2 : 1;
        }
    }
    return text;
}
