/* node.h: a JSON or YAML document as a tree in which every value knows its line. */
#ifndef TUTTI_CLI_SUITE_NODE_H
#define TUTTI_CLI_SUITE_NODE_H

#include "cli/suite/map.h"
#include "cli/suite/place.h"
#include "cli/suite/words.h"

struct tutti_node {
    enum tutti_node_kind { TUTTI_NODE_NULL, TUTTI_NODE_TEXT, TUTTI_NODE_LIST, TUTTI_NODE_MAP } kind;
    struct tutti_place place;
    const char *name; /* the key that it stands under, for messages */
    const char *text; /* as written, for numbers and booleans too */
    const struct tutti_node **items;
    size_t count;
    struct tutti_map members; /* of nodes, with `<<` merged */
    size_t weight;            /* how many nodes it would have if aliases were copies */
};

/* Parses JSON if `anchors` is NULL. Otherwise parses YAML, which may use these anchors and adds its own.
 * Returns NULL for bad text, and then `problem` says where and why. */
const struct tutti_node *tutti_node_parse(const char *file, const char *text, struct tutti_map *anchors,
                                          const char **problem);
/* The same for a JSON file of results. */
const struct tutti_node *tutti_node_load(const char *path, const char **problem);

/* NULL if `map` is no map, lacks the key or has null there. The functions below take NULL as absent, and
 * refuse a node of the wrong kind. */
const struct tutti_node *tutti_node_get(const struct tutti_node *map, const char *key);
const struct tutti_node *tutti_node_need(const struct tutti_node *map, const char *key, const char *what);

const char *tutti_node_text(const struct tutti_node *node, const char *otherwise);
bool tutti_node_flag(const struct tutti_node *node, bool otherwise);
double tutti_node_number(const struct tutti_node *node, double otherwise, double least, double most);
long tutti_node_integer(const struct tutti_node *node, long otherwise, long least, long most);
size_t tutti_node_bytes(const struct tutti_node *node);
const struct tutti_map *tutti_node_members(const struct tutti_node *node);
/* A list of the items. Any other value is a list of one. */
struct tutti_node tutti_node_list(const struct tutti_node *node);
struct tutti_words tutti_node_texts(const struct tutti_node *node);
/* The words of a string, or of each in a list, with quotes as in a shell. */
struct tutti_words tutti_node_arguments(const struct tutti_node *node);
/* Adds the variables of a map, or of a list of NAME=value. */
void tutti_node_variables(const struct tutti_node *node, struct tutti_map *environment);
/* Warns of each key that is not in `known`, a list with spaces between, and does not start with `_`. */
void tutti_node_check_keys(const struct tutti_node *map, const char *known);

/* Adds one NAME=value. */
void tutti_setting_add(struct tutti_place place, const char *setting, struct tutti_map *environment);

#endif
