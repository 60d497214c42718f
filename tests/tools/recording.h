/* recording.h: the words with which scripts record the jobs of recorded.c. */
#ifndef TUTTI_TESTS_TOOLS_RECORDING_H
#define TUTTI_TESTS_TOOLS_RECORDING_H

#include "shell.h"

/* `record RANKS HOW [CULPRIT]` leaves log.*, and `verdicts` shows what is found in logs, without pids. */
#define TOOLS                                                                                               \
    "record() { RCCL_REPLAY_FILE=${NAME-log} tutti run -n $1 --keep-going $BUILD/test/recorded \"${@:2}\" " \
    "&>out; }\n"                                                                                            \
    "findings() { grep -o '=> .*' | sed 's/ (pid [^)]*)//; s/communicator [0-9a-f]*/communicator/'; }\n"    \
    "verdicts() { tutti trace \"$@\" | findings; }\n"                                                       \
    "logs() { python3 $SOURCE/tests/tools/logs.py \"$@\"; }\n"                                              \
    "kept=$SOURCE/tests/tools/logs/v1\n"

#define ALL_IS_WELL "=> ranks agree on every call, and none is missing or habitually late\n"
#define SUM(count) "ncclAllReduce(count " #count ", float32, sum)"
#define MISMATCH \
    "=> ranks disagree on collective 2: rank 2 called " SUM(9) ", but ranks 0-1, 3 called " SUM(8) "\n"

#endif
