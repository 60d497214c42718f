#include "numbers.h"

#include <limits.h>
#include <stdlib.h>

#include "report.h"

int number_parse(const char *text, int least, const char *source)
{
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < least || value > INT_MAX)
        report_fatal("%s: '%s' is not a whole number from %d to %d", source, text, least, INT_MAX);
    return (int)value;
}

int number_draw(unsigned *state, int below)
{
    return rand_r(state) / 16 % below;
}
