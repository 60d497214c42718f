/* What a value in runner JSON comes to: its variables, and what a configuration inherits. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/suite/paths.h"
#include "cli/suite/runner.h"

enum { MOST_DEFAULT_DEPTH = 10, MOST_EXTENDS_DEPTH = 64 };

/* RCCL's runner sets these itself. */
static const char *value_of(const struct tutti_runner *runner, const char *name)
{
    if (getenv(name))
        return getenv(name);
    if (strcmp(name, "WORKDIR") == 0 || strcmp(name, "PWD") == 0)
        return tutti_path_from(NULL, ".");
    if (strcmp(name, "RCCL_TESTS_DIR") == 0)
        return tutti_path_from(tutti_path_folder(value_of(runner, "WORKDIR")), "rccl-tests");
    return strcmp(name, "RCCL_BUILD_TYPE") == 0 ? runner->build_type : NULL;
}

static const char *closing_brace(const struct tutti_node *node, const char *at)
{
    for (int open = 1; *at; at++)
        if ((open += (*at == '{') - (*at == '}')) == 0)
            return at;
    tutti_place_refuse(node->place, "%s has a ${ that is not closed", node->name);
}

static const char *expand(const struct tutti_runner *runner, const struct tutti_node *node, const char *text,
                          int depth)
{
    if (depth > MOST_DEFAULT_DEPTH)
        tutti_place_refuse(node->place, "defaults are nested beyond the limit of %d", MOST_DEFAULT_DEPTH);
    struct tutti_words pieces = { 0 };
    for (const char *dollar; (dollar = strchr(text, '$'));) {
        tutti_place_check_memory(node->place);
        tutti_words_add(&pieces, tutti_text_copy(text, (size_t)(dollar - text)));
        bool is_braced = dollar[1] == '{';
        const char *name = dollar + 1 + is_braced, *name_end = name;
        while (isalnum((unsigned char)*name_end) || *name_end == '_')
            name_end++;
        text = is_braced ? closing_brace(node, name) + 1 : name_end;

        const char *fallback = is_braced ? tutti_text_after(name_end, ":-") : NULL;
        const char *value = NULL;
        if (!is_braced || fallback || *name_end == '}')
            value = value_of(runner, tutti_text_copy(name, (size_t)(name_end - name)));
        if (!value && fallback)
            value = expand(runner, node, tutti_text_copy(fallback, (size_t)(text - 1 - fallback)), depth + 1);
        tutti_words_add(&pieces,
                        value ? tutti_text("%s", value) : tutti_text_copy(dollar, (size_t)(text - dollar)));
    }
    tutti_words_add(&pieces, text);
    return tutti_words_join(pieces, "");
}

const char *tutti_runner_expand(const struct tutti_runner *runner, const struct tutti_node *node,
                                const char *otherwise)
{
    const char *text = tutti_node_text(node, NULL);
    return text ? expand(runner, node, text, 0) : otherwise;
}

/* ---- extends ---- */

static struct tutti_node *create(const struct tutti_node *like, enum tutti_node_kind kind)
{
    tutti_place_check_memory(like->place);
    struct tutti_node *node = tutti_pool_take(sizeof *node);
    *node = (struct tutti_node){ .kind = kind, .place = like->place, .name = like->name };
    return node;
}

static struct tutti_node *overlay(const struct tutti_node *weak, const struct tutti_node *strong)
{
    struct tutti_node *both = create(strong, TUTTI_NODE_MAP);
    tutti_map_update(&both->members, tutti_node_members(weak));
    tutti_map_update(&both->members, tutti_node_members(strong));
    return both;
}

static const struct tutti_node *list_of_values(const struct tutti_node *like, const struct tutti_map *map)
{
    struct tutti_node *list = create(like, TUTTI_NODE_LIST);
    list->items = tutti_pool_take(map->count * sizeof *list->items);
    for (; list->count < map->count; list->count++)
        list->items[list->count] = map->pairs[list->count].value;
    return list;
}

/* An item that the parent has is dropped. One that a list repeats, such as --mca, is not. */
static const struct tutti_node *merge_flags(const struct tutti_node *weak, const struct tutti_node *strong)
{
    struct tutti_node lists[] = { tutti_node_list(weak), tutti_node_list(strong) };
    struct tutti_map inherited = { 0 }, items = { 0 };
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < lists[side].count; i++) {
            const char *text = tutti_node_text(lists[side].items[i], "");
            if (side == 0)
                tutti_map_put(&inherited, text, text);
            if (side == 0 || !tutti_map_get(&inherited, text))
                tutti_map_put(&items, tutti_text("%zu", items.count), lists[side].items[i]);
        }
    }
    return list_of_values(strong, &items);
}

static const char *name_of(const struct tutti_node *test)
{
    return tutti_node_text(tutti_node_need(test, "name", "a test"), NULL);
}

/* A bare string is a test of that name. Namesakes in one list all run, and the first is the one inherited. */
static const struct tutti_node *merge_tests(const struct tutti_node *weak, const struct tutti_node *strong)
{
    struct tutti_node lists[] = { tutti_node_list(weak), tutti_node_list(strong) };
    struct tutti_map tests = { 0 };
    for (size_t side = 0; side < 2; side++) {
        struct tutti_map seen = { 0 };
        for (size_t i = 0; i < lists[side].count; i++) {
            const struct tutti_node *test = lists[side].items[i];
            if (test->kind == TUTTI_NODE_TEXT) {
                struct tutti_node *named = create(test, TUTTI_NODE_MAP);
                tutti_map_put(&named->members, "name", test);
                test = named;
            }
            const char *key = name_of(test);
            if (tutti_map_get(&seen, key))
                key = tutti_text("%s\n%zu", key, i);
            tutti_map_put(&seen, key, test);
            tutti_map_put(&tests, key, overlay(tutti_map_get(&tests, key), test));
        }
    }
    return list_of_values(strong, &tests);
}

static const struct tutti_node *merge_variables(const struct tutti_node *weak,
                                                const struct tutti_node *strong)
{
    return overlay(weak, strong);
}

static const struct tutti_node *inherit(const struct tutti_node *parent, const struct tutti_node *child)
{
    static const struct {
        const char *key;
        const struct tutti_node *(*merge)(const struct tutti_node *weak, const struct tutti_node *strong);
    } merged[] = { { "env_variables", merge_variables },
                   { "mpi_args", merge_flags },
                   { "tests", merge_tests } };

    struct tutti_node *both = overlay(parent, child);
    for (size_t i = 0; i < TUTTI_COUNT_OF(merged); i++) {
        const struct tutti_node *own = tutti_node_get(child, merged[i].key);
        if (own)
            tutti_map_put(&both->members, merged[i].key,
                          merged[i].merge(tutti_node_get(parent, merged[i].key), own));
    }
    return both;
}

static const struct tutti_node *resolve(struct tutti_runner *runner, const struct tutti_node *reference,
                                        struct tutti_words children)
{
    const char *name = tutti_node_text(reference, "");
    const struct tutti_node *done = tutti_map_get(&runner->resolved, name);
    if (done)
        return done;
    const struct tutti_node *own = tutti_node_get(tutti_node_get(runner->root, "test_configurations"), name);
    if (!own)
        tutti_place_refuse(reference->place, "test_configurations has no '%s'", name);
    if (tutti_words_have(children, name))
        tutti_place_refuse(reference->place, "extends makes a cycle: %s -> %s",
                           tutti_words_join(children, " -> "), name);
    if (children.count == MOST_EXTENDS_DEPTH)
        tutti_place_refuse(reference->place, "extends goes beyond the limit of %d levels",
                           MOST_EXTENDS_DEPTH);

    struct tutti_words chain = { 0 };
    tutti_words_extend(&chain, children);
    tutti_words_add(&chain, name);
    struct tutti_node parents = tutti_node_list(tutti_node_get(own, "extends"));
    for (size_t i = parents.count; i-- > 0;) /* the first listed wins */
        done = inherit(done, resolve(runner, parents.items[i], chain));
    done = inherit(done, own);
    tutti_map_put(&runner->resolved, name, done);
    return done;
}

const struct tutti_node *tutti_runner_configuration(struct tutti_runner *runner,
                                                    const struct tutti_node *name)
{
    return resolve(runner, name, (struct tutti_words){ 0 });
}
