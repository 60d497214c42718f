#include "plan/machines.h"

#include <stdlib.h>

static int number_of(int listed, int count)
{
    int number = 0;
    for (int bit = 1; count > 1; bit *= 2) {
        int first_half = (count + 1) / 2;
        bool is_second = listed >= first_half;
        number |= is_second ? bit : 0;
        listed -= is_second ? first_half : 0;
        count = is_second ? count - first_half : first_half;
    }
    return number;
}

bool tutti_machines_init(struct tutti_machines *machines, const int *listed, int ranks)
{
    size_t n = (size_t)ranks;
    int *table = calloc(4 * n + 1, sizeof *table);
    if (!table)
        return false;
    *machines = (struct tutti_machines){ ranks, 0, 0, 0, table, table + n, table + 3 * n, table + 2 * n };
    for (int rank = 0; rank < ranks; rank++)
        machines->count += listed[rank] == machines->count;
    for (int rank = 0; rank < ranks; rank++) {
        int machine = machines->of_rank[rank] = number_of(listed[rank], machines->count);
        machines->places[rank] = machines->starts[machine + 1]++;
        machines->crossings += rank && listed[rank] != listed[rank - 1];
    }
    for (int machine = 0; machine < machines->count; machine++) {
        int size = machines->starts[machine + 1];
        machines->most_ranks = size > machines->most_ranks ? size : machines->most_ranks;
        machines->starts[machine + 1] += machines->starts[machine];
    }
    for (int rank = 0; rank < ranks; rank++) {
        machines->places[rank] += machines->starts[machines->of_rank[rank]];
        machines->roster[machines->places[rank]] = rank;
    }
    return true;
}

void tutti_machines_free(struct tutti_machines *machines)
{
    free(machines->of_rank);
    *machines = (struct tutti_machines){ 0 };
}
