/* input.h: the checked events of one log: Tutti's binary, its JSON Lines, or RCCL's binary. */
#ifndef TUTTI_CLI_TRACE_INPUT_H
#define TUTTI_CLI_TRACE_INPUT_H

#include <inttypes.h>

#include "trace/event.h"

struct tutti_input {
    const char *path;
    FILE *file;
    enum tutti_log_end end;
    bool is_recognised; /* as a log, even if it cannot be read */
    bool is_live;       /* its process is still writing it */
    uint64_t limit;     /* no record is read that begins here or later */
    /* Either comes with a `problem`. A log that is cut is good up to there. */
    bool has_failed, is_cut;
    char problem[512];
    struct tutti_event event; /* the latest */

    /* The rest is for the formats. */
    bool (*read)(struct tutti_input *input);
    void (*free_state)(void *state);
    void *state;
    uint64_t offset, record_offset, line;        /* `line` is 0 in a binary file */
    char start[sizeof(struct tutti_log_header)]; /* read to tell the format */
    size_t start_bytes;
};

/* Takes over `file`, which is NULL if errno says why. tutti_input_close() is due either way. */
bool tutti_input_open(struct tutti_input *input, const char *path, FILE *file);
/* Returns false at the end, or after a failure. The first event is the process's. */
bool tutti_input_next(struct tutti_input *input);
/* After its end, and before it is closed: whether a live log has got more since. */
bool tutti_input_has_grown(const struct tutti_input *input);
void tutti_input_close(struct tutti_input *input);

/* Writes a line if it has a problem. */
void tutti_input_complain(const struct tutti_input *input, FILE *out);
/* Blames the latest record. Returns false. */
TUTTI_PRINTF(2) bool tutti_input_fail(struct tutti_input *input, const char *format, ...);

/* ---- For the formats ---- */

/* Returns how many bytes there were. */
size_t tutti_input_take(struct tutti_input *input, void *to, size_t bytes);
/* The same, but it stops after a newline. */
size_t tutti_input_take_line(struct tutti_input *input, char *to, size_t bytes);
/* Returns false if it gets fewer: the file ends inside the record, unless that has not begun. */
bool tutti_input_take_all(struct tutti_input *input, void *to, size_t bytes);
bool tutti_input_cut(struct tutti_input *input);
bool tutti_input_take_header(struct tutti_input *input, int64_t version, int64_t end);

bool tutti_input_open_json(struct tutti_input *input);
bool tutti_input_open_rccl(struct tutti_input *input);

#endif
