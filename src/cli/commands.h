/* commands.h: the subcommands of `tutti`. Each returns the exit status. */
#ifndef TUTTI_CLI_COMMANDS_H
#define TUTTI_CLI_COMMANDS_H

/* `argv` is the whole command line, and `optind` is at the subcommand's first argument. */
int tutti_run_main(int argc, char **argv);
int tutti_perf_main(int argc, char **argv);
int tutti_suite_main(int argc, char **argv);
int tutti_trace_main(int argc, char **argv);
int tutti_replay_main(int argc, char **argv);
int tutti_info_main(int argc, char **argv);

#endif
