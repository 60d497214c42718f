#include "gpu_cells.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/args.h"

static void take_trait(struct gpu_cell *cell, const char *trait)
{
    static const char *const manners[GPU_MANNERS] = { "queued", "grouped", "replayed", "interleaved",
                                                      "awaited" };
    int found;
    if ((found = tutti_kit_name_find(&tutti_kit_types, trait)) >= 0)
        cell->call.type = found;
    else if ((found = tutti_kit_name_find(&tutti_kit_ops, trait)) >= 0)
        cell->call.op = found;
    else if ((found = tutti_kit_name_find(&tutti_kit_memories, trait)) >= 0)
        cell->last_memory = found;
    else if (strcmp(trait, "bias") == 0 && cell->call.collective == TUTTI_KIT_ALL_REDUCE)
        cell->call.collective = TUTTI_KIT_ALL_REDUCE_BIAS;
    else if (strcmp(trait, "in-place") == 0)
        cell->call.in_place = true;
    else if (strcmp(trait, "unaligned") == 0)
        cell->is_unaligned = true;
    else
        cell->manner = tutti_args_choice("a trait", trait, manners, GPU_MANNERS);
}

static struct gpu_cell parse(char *line, int ranks)
{
    struct gpu_cell cell = { .call = { .type = ncclFloat32, .count = 1, .ranks = ranks, .seed = 1 },
                             .last_memory = TUTTI_KIT_DEVICE };
    snprintf(cell.line, sizeof cell.line, "%.*s", (int)strcspn(line, "\r\n"), line);
    static const char blanks[] = " \t\r\n";
    char *operation = strtok(line, blanks), *size = strtok(NULL, blanks);
    if (!size)
        tutti_die_of_usage("each cell needs an operation and a size");
    for (char *dash; (dash = strchr(operation, '-'));)
        *dash = '_';
    int collective = tutti_kit_name_find(&tutti_kit_collectives, operation);
    if (collective < 0)
        tutti_die_of_usage("'%s' is not an operation of `tutti perf`", operation);
    cell.call.collective = collective;
    for (const char *trait; (trait = strtok(NULL, blanks));)
        take_trait(&cell, trait);
    if (cell.call.in_place && cell.manner == GPU_REPLAYED)
        tutti_die_of_usage("a graph of several calls in place cannot be checked");

    struct tutti_kit_layout unit = tutti_kit_call_layout(&cell.call, 0);
    size_t unit_bytes = tutti_max(unit.send_bytes, unit.recv_bytes);
    cell.call.count = tutti_max(tutti_args_bytes("a size", size) / unit_bytes, 1);
    cell.bytes = cell.call.count * unit_bytes;
    return cell;
}

struct gpu_cell *gpu_cells_read(const char *path, int ranks, size_t *count)
{
    FILE *file = fopen(path, "r");
    if (!file)
        tutti_die_of_usage("cannot read %s: %s", path, strerror(errno));
    struct gpu_cell *cells = NULL;
    char line[sizeof cells->line];
    for (*count = 0; fgets(line, sizeof line, file); ++*count) {
        cells = reallocarray(cells, *count + 1, sizeof *cells);
        if (!cells)
            tutti_die("out of memory");
        cells[*count] = parse(line, ranks);
    }
    fclose(file);
    return cells;
}

size_t gpu_cell_bus_bytes(const struct gpu_cell *cell)
{
    struct tutti_kit_layout layout = tutti_kit_call_layout(&cell->call, cell->call.ranks - 1);
    return tutti_max(layout.send_bytes + layout.bias_bytes, layout.recv_bytes);
}

size_t gpu_cell_moved_bytes(const struct gpu_cell *cell, int rank)
{
    const struct tutti_kit_call *call = &cell->call;
    struct tutti_kit_layout layout = tutti_kit_call_layout(call, rank);
    size_t bytes = layout.send_bytes + layout.recv_bytes + layout.bias_bytes;
    if (!call->in_place || tutti_kit_collective_reduces(call->collective))
        return bytes;

    /* Its own block stays where it is, and is read only if others get it too. */
    bool is_spread = call->collective == TUTTI_KIT_BROADCAST || call->collective == TUTTI_KIT_ALL_GATHER;
    struct tutti_kit_block blocks[call->ranks];
    for (int i = tutti_kit_call_blocks(call, rank, blocks); i-- > 0;)
        if (blocks[i].source == rank)
            bytes -= (is_spread ? 1 : 2) * blocks[i].count * tutti_type_bytes(call->type);
    return bytes;
}
