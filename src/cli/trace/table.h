/* table.h: a hash table from numbers to pointers. It starts as zeros, and dies if memory runs out. */
#ifndef TUTTI_CLI_TRACE_TABLE_H
#define TUTTI_CLI_TRACE_TABLE_H

#include "base/util.h"

struct tutti_table {
    struct tutti_table_entry {
        uint64_t key;
        void *value; /* NULL where there is none */
    } * entries;
    size_t count, capacity;
};

void *tutti_table_get(const struct tutti_table *table, uint64_t key);
/* Returns the value that it replaces. `value` is not NULL. */
void *tutti_table_put(struct tutti_table *table, uint64_t key, void *value);
void *tutti_table_take(struct tutti_table *table, uint64_t key);
/* `free_value` may be NULL. */
void tutti_table_free(struct tutti_table *table, void (*free_value)(void *));

#endif
