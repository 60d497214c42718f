#include "base/json.h"

#include <stdint.h>

int tutti_utf8_length(const unsigned char *at)
{
    static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    if (*at < 0xc0 || *at >= 0xf8)
        return 0;
    int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t point = *at & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    if (point < least[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return 0;
    return length;
}

void tutti_json_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        int length = tutti_utf8_length(at);
        if (length) {
            fwrite(at, 1, (size_t)length, out);
            at += length - 1;
        } else if (*at >= 0x80) {
            fputs("\\ufffd", out);
        } else if (*at == '"' || *at == '\\') {
            fprintf(out, "\\%c", *at);
        } else if (*at == '\n') {
            fputs("\\n", out);
        } else if (*at < 0x20) {
            fprintf(out, "\\u%04x", *at);
        } else {
            fputc(*at, out);
        }
    }
    fputc('"', out);
}
