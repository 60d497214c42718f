/* report.h: saying what a communicator's ranks are doing, and who holds them up.
 *
 * It only reads what ranks publish anyway, so it costs them nothing, and needs none of them to be running. */
#ifndef TUTTI_TRACE_REPORT_H
#define TUTTI_TRACE_REPORT_H

#include <stdio.h>

#include "link/segment.h"

/* Lists up to `calls` of each rank's latest collectives, and of its latest transfers. */
void tutti_report_write(FILE *out, const struct tutti_segment *segment, int calls);

#endif
