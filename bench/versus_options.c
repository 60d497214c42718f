/* From the command line to the cells that are timed. */
#include "versus.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/args.h"

static const char usage[] =
    "usage: mpiexec -n RANKS versus_mpi [OPTIONS]\n"
    "Times operations of Tutti and of MPI. A ratio above 1 means that Tutti is faster.\n"
    "  -o, --operations LIST  of allreduce, reduce-scatter, allgather, broadcast, alltoall, reduce,\n"
    "                         gather, scatter, ping-pong (those), and sendrecv, scan, reduce-scatterv,\n"
    "                         allgatherv, alltoallv, gatherv, scatterv; or all; or split or duplicate\n"
    "  -s, --sizes LIST       of a rank's larger buffer (8,1K,32K,1M,64M)\n"
    "  -f, --cells FILE       in place of those two, a line for each cell: OPERATION SIZE [TRAIT...].\n"
    "                         A trait is a type or an operator as for `tutti perf` (float, sum), bias,\n"
    "                         in-place, unaligned, grouped, streamed, staggered, varied, non-blocking,\n"
    "                         derived, strided for a type of 8-byte runs, or skewed for blocks that differ\n"
    "  -m, --memory KIND      Tutti's buffers: malloc, or nccl for ncclMemAlloc (malloc)\n"
    "  -l, --layer            call Tutti through its MPI layer, which has to be preloaded\n"
    "  -n, --non-blocking     use MPI's non-blocking collectives, and wait for each\n"
    "  -d, --derived          give MPI's copying collectives a type that swaps a block's halves\n"
    "  -a, --machines COUNT   that divide the ranks, in order, and the cores (1)\n"
    "  -w, --wire ADDRESS     rank 0's, if the later half of the ranks is on a second machine\n"
    "  -t, --seconds TIME     for each operation and size (0.2)\n"
    "  -c, --csv              print CSV\n";

enum { MOST_ITEMS = 64, MOST_CELLS = 1 << 16 };
const char *const versus_memory_names[VERSUS_MEMORIES] = { "malloc", "nccl" };

struct list {
    size_t items[MOST_ITEMS];
    size_t count;
};

static struct list first_operations(size_t count)
{
    struct list list = { .count = count };
    for (size_t i = 0; i < count; i++)
        list.items[i] = i;
    return list;
}

static struct list parse_list(const char *flag, char *text, size_t (*parse)(const char *, const char *))
{
    struct list list = { .count = 0 };
    while (text) {
        if (list.count == MOST_ITEMS)
            tutti_die_of_usage("%s takes at most %d items", flag, MOST_ITEMS);
        list.items[list.count++] = parse(flag, strsep(&text, ","));
    }
    return list;
}

static void read_cells(struct versus_options *options, const char *path)
{
    char line[256];
    FILE *file = fopen(path, "re");
    if (!file)
        tutti_die("cannot read %s: %s", path, strerror(errno));
    while (fgets(line, sizeof line, file)) {
        if (options->cell_count == MOST_CELLS)
            tutti_die_of_usage("--cells takes at most %d lines", MOST_CELLS);
        options->cells[options->cell_count++] = versus_cell_parse(line);
    }
    fclose(file);
}

static void cross(struct versus_options *options, const struct list *operations, const struct list *sizes)
{
    for (size_t i = 0; i < operations->count * sizes->count; i++)
        options->cells[options->cell_count++] =
            (struct versus_cell){ &versus_operations[operations->items[i / sizes->count]],
                                  sizes->items[i % sizes->count], .datatype = ncclFloat };
}

struct versus_options versus_options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        { "operations", required_argument, NULL, 'o' },
        { "sizes", required_argument, NULL, 's' },
        { "cells", required_argument, NULL, 'f' },
        { "memory", required_argument, NULL, 'm' },
        { "seconds", required_argument, NULL, 't' },
        { "layer", no_argument, NULL, 'l' },
        { "derived", no_argument, NULL, 'd' },
        { "non-blocking", no_argument, NULL, 'n' },
        { "machines", required_argument, NULL, 'a' },
        { "wire", required_argument, NULL, 'w' },
        { "csv", no_argument, NULL, 'c' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    struct versus_options options = { tutti_allocate(MOST_CELLS, sizeof *options.cells), .seconds = 0.2,
                                      .machines = 1 };
    struct list operations = first_operations(VERSUS_NCCL_OPERATIONS);
    struct list sizes = { { 8, TUTTI_KIB, 32 * TUTTI_KIB, TUTTI_MIB, 64 * TUTTI_MIB }, 5 };
    bool is_derived = false, is_non_blocking = false;

    char flag[TUTTI_FLAG_BYTES];
    for (int letter; (letter = tutti_args_next(argc, argv, known, flag)) != -1;) {
        switch (letter) {
        case 'o':
            operations = strcmp(optarg, "all") == 0 ? first_operations(VERSUS_DATA_OPERATIONS)
                                                    : parse_list(flag, optarg, versus_operation_parse);
            break;
        case 's':
            sizes = parse_list(flag, optarg, versus_size_parse);
            break;
        case 'f':
            read_cells(&options, optarg);
            break;
        case 'm':
            options.memory = tutti_args_choice(flag, optarg, versus_memory_names, VERSUS_MEMORIES);
            break;
        case 't':
            options.seconds = tutti_args_number(flag, optarg, 0, 3600);
            break;
        case 'l':
            options.layer = true;
            break;
        case 'd':
            is_derived = true;
            break;
        case 'n':
            is_non_blocking = true;
            break;
        case 'a':
            options.machines = (int)tutti_args_integer(flag, optarg, 1, TUTTI_MAX_RANKS);
            break;
        case 'w':
            options.wire_address = optarg;
            break;
        case 'c':
            options.csv = true;
            break;
        default:
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        }
    }
    if (optind < argc)
        tutti_die_of_usage("unexpected argument '%s'", argv[optind]);
    if (options.layer && dlsym(RTLD_DEFAULT, "MPI_Bcast") == dlsym(RTLD_DEFAULT, "PMPI_Bcast"))
        tutti_die_of_usage("--layer needs the MPI layer in LD_PRELOAD");
    if (!options.cell_count)
        cross(&options, &operations, &sizes);
    for (struct versus_cell *cell = options.cells; cell < options.cells + options.cell_count; cell++) {
        cell->is_derived |= is_derived, cell->is_non_blocking |= is_non_blocking;
        versus_cell_check(cell);
    }
    return options;
}
