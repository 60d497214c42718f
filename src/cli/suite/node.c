#include "cli/suite/node.h"

#include <string.h>
#include <strings.h>

#include "cli/args.h"

static bool is_absent(const struct tutti_node *node)
{
    return !node || node->kind == TUTTI_NODE_NULL;
}

static void expect(const struct tutti_node *node, enum tutti_node_kind kind)
{
    static const char *const kinds[] = { "null", "a single value", "a list", "a map" };
    if (node->kind != kind)
        tutti_place_refuse(node->place, "%s takes %s here, not %s", node->name, kinds[kind],
                           kinds[node->kind]);
}

const struct tutti_node *tutti_node_get(const struct tutti_node *map, const char *key)
{
    const struct tutti_node *node = map ? tutti_map_get(&map->members, key) : NULL;
    return is_absent(node) ? NULL : node;
}

const struct tutti_node *tutti_node_need(const struct tutti_node *map, const char *key, const char *what)
{
    expect(map, TUTTI_NODE_MAP);
    const struct tutti_node *node = tutti_node_get(map, key);
    if (!node || (node->text && !*node->text))
        tutti_place_refuse(map->place, "%s needs '%s'", what, key);
    return node;
}

const char *tutti_node_text(const struct tutti_node *node, const char *otherwise)
{
    if (is_absent(node))
        return otherwise;
    expect(node, TUTTI_NODE_TEXT);
    return node->text;
}

static const char *word_of(const struct tutti_node *node)
{
    return tutti_text_line(tutti_text_trim(tutti_node_text(node, "")));
}

static const char *label_of(const struct tutti_node *node)
{
    return tutti_place_text(node->place, node->name);
}

bool tutti_node_flag(const struct tutti_node *node, bool otherwise)
{
    static const char *const spellings[] = { "false", "true", "0", "1", "no", "yes", "off", "on" };
    if (is_absent(node))
        return otherwise;
    const char *word = word_of(node);
    for (size_t i = 0; i < TUTTI_COUNT_OF(spellings); i++)
        if (strcasecmp(word, spellings[i]) == 0)
            return i % 2;
    tutti_place_refuse(node->place, "%s takes true or false, not '%s'", node->name, word);
}

double tutti_node_number(const struct tutti_node *node, double otherwise, double least, double most)
{
    return is_absent(node) ? otherwise : tutti_args_number(label_of(node), word_of(node), least, most);
}

long tutti_node_integer(const struct tutti_node *node, long otherwise, long least, long most)
{
    if (is_absent(node))
        return otherwise;
    const char *word = word_of(node);
    if (tutti_text_ends_with(word, ".0"))
        word = tutti_text_copy(word, strlen(word) - strlen(".0"));
    return tutti_args_integer(label_of(node), word, least, most);
}

size_t tutti_node_bytes(const struct tutti_node *node)
{
    return tutti_args_bytes(label_of(node), word_of(node));
}

const struct tutti_map *tutti_node_members(const struct tutti_node *node)
{
    static const struct tutti_map none;
    if (is_absent(node))
        return &none;
    expect(node, TUTTI_NODE_MAP);
    return &node->members;
}

struct tutti_node tutti_node_list(const struct tutti_node *node)
{
    struct tutti_node list = { .kind = TUTTI_NODE_LIST };
    if (is_absent(node))
        return list;
    if (node->kind == TUTTI_NODE_LIST)
        return *node;
    list.items = tutti_pool_take(sizeof *list.items);
    list.items[list.count++] = node;
    return list;
}

struct tutti_words tutti_node_texts(const struct tutti_node *node)
{
    struct tutti_words texts = { 0 };
    struct tutti_node list = tutti_node_list(node);
    for (size_t i = 0; i < list.count; i++)
        tutti_words_add(&texts, tutti_node_text(list.items[i], ""));
    return texts;
}

struct tutti_words tutti_node_arguments(const struct tutti_node *node)
{
    struct tutti_words words = { 0 }, texts = tutti_node_texts(node);
    for (size_t i = 0; i < texts.count; i++) {
        if (!tutti_words_unquote(&words, texts.items[i]))
            tutti_place_refuse(node->place, "%s has a quote that is not closed", node->name);
        tutti_place_check_memory(node->place);
    }
    return words;
}

static void set_variable(struct tutti_place place, const char *name, const char *value,
                         struct tutti_map *environment)
{
    name = tutti_text_trim(name);
    if (!*name || strpbrk(name, "=" TUTTI_BLANKS))
        tutti_place_refuse(place, "'%s' is not the name of a variable", name);
    tutti_map_put(environment, name, value);
    tutti_place_check_memory(place);
}

void tutti_setting_add(struct tutti_place place, const char *setting, struct tutti_map *environment)
{
    const char *equals = strchr(setting, '=');
    if (!equals)
        tutti_place_refuse(place, "a variable is set as NAME=value, not as '%s'", setting);
    set_variable(place, tutti_text_copy(setting, (size_t)(equals - setting)), equals + 1, environment);
}

void tutti_node_variables(const struct tutti_node *node, struct tutti_map *environment)
{
    if (node && node->kind == TUTTI_NODE_MAP) {
        for (size_t i = 0; i < node->members.count; i++) {
            const struct tutti_node *value = node->members.pairs[i].value;
            if (strcmp(value->name, "_comment") != 0)
                set_variable(value->place, value->name, tutti_node_text(value, ""), environment);
        }
        return;
    }
    struct tutti_node list = tutti_node_list(node);
    for (size_t i = 0; i < list.count; i++) {
        const char *setting = tutti_text_trim(tutti_node_text(list.items[i], ""));
        if (*setting)
            tutti_setting_add(list.items[i]->place, setting, environment);
    }
}

void tutti_node_check_keys(const struct tutti_node *map, const char *known)
{
    const struct tutti_map *members = tutti_node_members(map);
    struct tutti_words keys = tutti_words_split(known, " ");
    for (size_t i = 0; i < members->count; i++) {
        const struct tutti_node *member = members->pairs[i].value;
        if (*member->name != '_' && !tutti_words_have(keys, member->name))
            tutti_place_warn(member->place, "the key '%s' is not known here, and is ignored", member->name);
    }
}
