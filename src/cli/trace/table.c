#include "cli/trace/table.h"

#include <stdlib.h>

#include "cli/args.h"

/* The table's address is in the hash, so that no file can choose keys that collide. */
static size_t home_of(const struct tutti_table *table, uint64_t key)
{
    return tutti_hash_chain(tutti_hash_chain((uintptr_t)table->entries, key), 0) & (table->capacity - 1);
}

static struct tutti_table_entry *find(const struct tutti_table *table, uint64_t key)
{
    size_t at = home_of(table, key);
    while (table->entries[at].value && table->entries[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->entries[at];
}

void *tutti_table_get(const struct tutti_table *table, uint64_t key)
{
    return table->count ? find(table, key)->value : NULL;
}

static void grow(struct tutti_table *table)
{
    struct tutti_table old = *table;
    table->capacity = tutti_max(8, 2 * old.capacity);
    table->entries = tutti_allocate(table->capacity, sizeof *table->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value)
            *find(table, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

void *tutti_table_put(struct tutti_table *table, uint64_t key, void *value)
{
    if (2 * table->count >= table->capacity)
        grow(table);
    struct tutti_table_entry *entry = find(table, key);
    void *old = entry->value;
    table->count += !old;
    *entry = (struct tutti_table_entry){ key, value };
    return old;
}

void *tutti_table_take(struct tutti_table *table, uint64_t key)
{
    struct tutti_table_entry *entry = table->count ? find(table, key) : NULL;
    void *value = entry ? entry->value : NULL;
    if (!value)
        return NULL;
    /* Entries that had to pass the gap move back into it. */
    size_t mask = table->capacity - 1, gap = (size_t)(entry - table->entries);
    for (size_t at = (gap + 1) & mask; table->entries[at].value; at = (at + 1) & mask) {
        if (((at - home_of(table, table->entries[at].key)) & mask) >= ((at - gap) & mask)) {
            table->entries[gap] = table->entries[at];
            gap = at;
        }
    }
    table->entries[gap].value = NULL;
    table->count--;
    return value;
}

void tutti_table_free(struct tutti_table *table, void (*free_value)(void *))
{
    for (size_t i = 0; free_value && i < table->capacity; i++)
        if (table->entries[i].value)
            free_value(table->entries[i].value);
    free(table->entries);
    *table = (struct tutti_table){ 0 };
}
