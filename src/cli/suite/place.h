/* place.h: messages about a place in a file. */
#ifndef TUTTI_CLI_SUITE_PLACE_H
#define TUTTI_CLI_SUITE_PLACE_H

#include "cli/suite/text.h"

struct tutti_place {
    const char *file;
    int line; /* from 1; 0 for the file as a whole */
};
/* "FILE:LINE: text". */
char *tutti_place_text(struct tutti_place place, const char *text);
/* Ends the program with the status for bad input. */
TUTTI_PRINTF(2) _Noreturn void tutti_place_refuse(struct tutti_place place, const char *format, ...);
TUTTI_PRINTF(2) void tutti_place_warn(struct tutti_place place, const char *format, ...);
/* Refuses once what has been read fills more memory than any real plan. Call it wherever text multiplies. */
void tutti_place_check_memory(struct tutti_place place);

#endif
