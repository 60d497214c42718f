/* naming.h: what verdicts call ranks and operations. */
#ifndef TUTTI_CLI_TRACE_NAMING_H
#define TUTTI_CLI_TRACE_NAMING_H

#include "cli/trace/series.h"

/* As in "rank 2" or "ranks 0-3, 7". */
void tutti_name_ranks(FILE *out, const bool *is_listed, int ranks);
/* With its process. */
void tutti_name_rank(FILE *out, const struct tutti_logged_rank *rank);
void tutti_name_operation(FILE *out, const struct tutti_series *series, uint64_t number);

#endif
