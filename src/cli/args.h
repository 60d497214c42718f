/* args.h: command-line values and fatal errors, for the command and the benchmarks. */
#ifndef TUTTI_CLI_ARGS_H
#define TUTTI_CLI_ARGS_H

#include <getopt.h>
#include <nccl.h>

#include "base/util.h"

enum { TUTTI_EXIT_USAGE = 2 };

/* Each prints one line to stderr, after the program's name, and exits. */
_Noreturn void tutti_die(const char *format, ...) TUTTI_PRINTF(1);
_Noreturn void tutti_die_of_usage(const char *format, ...) TUTTI_PRINTF(1);

/* Dies with the library's explanation unless the result is ncclSuccess. */
void tutti_require(ncclResult_t result, const char *attempt);
/* Zeroed memory; dies if there is none. */
void *tutti_allocate(size_t count, size_t element_bytes);

/* As getopt_long(), stopping at the first operand, with each option's `val` as its letter. An unknown
 * option or a missing value is fatal. Writes the option's spelling to `flag`, for messages. */
enum { TUTTI_FLAG_BYTES = 48 };
int tutti_args_next(int argc, char **argv, const struct option *options, char flag[TUTTI_FLAG_BYTES]);
/* The same, going on past operands. It gathers those in `operands`, which may be the arguments' start. */
int tutti_args_next_among(int argc, char **argv, const struct option *options, char flag[TUTTI_FLAG_BYTES],
                          char **operands, int *operand_count);

/* These die of a bad value, naming `flag`. */
long tutti_args_integer(const char *flag, const char *text, long least, long most);
double tutti_args_number(const char *flag, const char *text, double least, double most);
/* Takes a K, M or G suffix, as a power of 1024. */
size_t tutti_args_bytes(const char *flag, const char *text);
/* The index of `text` among `count` names. */
int tutti_args_choice(const char *flag, const char *text, const char *const *names, size_t count);

#endif
