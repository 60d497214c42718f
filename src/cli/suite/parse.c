/* Builds nodes from libfyaml's events. Its own documents would copy what an alias names, with no limit. */
#include <libfyaml.h>
#include <string.h>

#include "base/json.h"
#include "cli/args.h"
#include "cli/suite/files.h"
#include "cli/suite/node.h"
#include "cli/suite/unquote.h"

enum { MOST_DEPTH = 64, MOST_NODES = 4000000, MOST_RESULT_MIB = 256, TAB_COLUMNS = 8 };

struct parser {
    const char *file, *text;
    struct tutti_map *anchors;
    struct level {
        struct tutti_node *node;
        const struct tutti_node *key; /* that waits for its value */
        const char *anchor;
        struct tutti_map merged; /* from `<<`, which the map's own keys beat */
    } open[MOST_DEPTH];
    int depth;
    size_t weight;
    const struct tutti_node *root;
    const char *problem;
};

static void fail(struct parser *parser, struct tutti_place place, const char *cause)
{
    if (!parser->problem)
        parser->problem = tutti_place_text(place, cause);
}

static const char *text_of(struct fy_token *token)
{
    size_t bytes = 0;
    const char *text = token ? fy_token_get_text(token, &bytes) : NULL;
    return text ? tutti_text_copy(text, bytes) : NULL;
}

static void merge(struct parser *parser, struct level *level, const struct tutti_node *value)
{
    struct tutti_node sources = tutti_node_list(value);
    for (size_t i = sources.count; i-- > 0;) {
        if (sources.items[i]->kind != TUTTI_NODE_MAP)
            fail(parser, level->key->place, "<< takes a map or a list of maps");
        tutti_map_update(&level->merged, &sources.items[i]->members);
        tutti_place_check_memory(level->key->place);
    }
}

static void attach(struct parser *parser, struct tutti_node *node, const char *anchor)
{
    if (anchor && parser->anchors)
        tutti_map_put(parser->anchors, anchor, node);
    if (parser->depth == 0) {
        if (parser->root && node->kind != TUTTI_NODE_NULL)
            fail(parser, node->place, "a second document starts here; give each a file of its own");
        if (node->kind != TUTTI_NODE_NULL)
            parser->root = node;
        return;
    }

    struct level *level = &parser->open[parser->depth - 1];
    struct tutti_node *parent = level->node;
    parent->weight += node->weight;
    if (parent->kind == TUTTI_NODE_LIST) {
        parent->items = tutti_pool_grow(parent->items, parent->count, sizeof *parent->items);
        parent->items[parent->count++] = node;
    } else if (!level->key) {
        if (!node->text)
            fail(parser, node->place, "a key must be text");
        level->key = node;
    } else {
        const char *key = level->key->text;
        if (*key != '_' && tutti_map_get(&parent->members, key))
            tutti_place_warn(level->key->place, "'%s' is given twice, and the last one counts", key);
        if (parser->anchors && strcmp(key, "<<") == 0)
            merge(parser, level, node);
        else
            tutti_map_put(&parent->members, key, node);
        level->key = NULL;
    }
}

/* A member has the line of its key. */
static struct tutti_node *create(struct parser *parser, struct fy_event *event, struct tutti_node content)
{
    const struct level *level = parser->depth ? &parser->open[parser->depth - 1] : NULL;
    const struct fy_mark *mark = fy_event_start_mark(event);
    struct tutti_node *node = tutti_pool_take(sizeof *node);
    *node = content;
    node->weight = tutti_max(content.weight, 1);
    node->name = level ? level->node->name : "the file";
    node->place = (struct tutti_place){ parser->file, mark ? mark->line + 1 : 0 };
    if (level && level->key) {
        node->name = level->key->text;
        node->place = level->key->place;
    }
    parser->weight += node->weight;
    if (parser->weight > MOST_NODES)
        fail(parser, node->place,
             tutti_text("the file expands to more than the limit of %d values", MOST_NODES));
    return node;
}

static void take_scalar(struct parser *parser, struct fy_event *event)
{
    struct fy_token *token = event->scalar.value;
    enum fy_scalar_style style = token ? fy_token_scalar_style(token) : FYSS_PLAIN;
    const char *text;
    if (style == FYSS_SINGLE_QUOTED || style == FYSS_DOUBLE_QUOTED) {
        size_t start = fy_token_start_mark(token)->input_pos, end = fy_token_end_mark(token)->input_pos;
        text = tutti_unquote(style == FYSS_SINGLE_QUOTED ? '\'' : '"', parser->text + start, end - start);
    } else {
        text = token ? text_of(token) : "";
    }
    bool is_null = style == FYSS_PLAIN && (!*text || strcmp(text, "null") == 0 || strcmp(text, "~") == 0);
    struct tutti_node content = { .kind = is_null ? TUTTI_NODE_NULL : TUTTI_NODE_TEXT, .text = text };
    attach(parser, create(parser, event, content), text_of(event->scalar.anchor));
}

static void take_alias(struct parser *parser, struct fy_event *event)
{
    const char *name = text_of(event->alias.anchor);
    const struct tutti_node *named = name && parser->anchors ? tutti_map_get(parser->anchors, name) : NULL;
    struct tutti_node *node = create(parser, event, named ? *named : (struct tutti_node){ 0 });
    if (named)
        attach(parser, node, NULL);
    else
        fail(parser, node->place,
             tutti_text("*%s is not defined above, nor in the file of --levels", name ? name : ""));
}

static void begin(struct parser *parser, struct fy_event *event, enum tutti_node_kind kind,
                  struct fy_token *anchor)
{
    struct tutti_node *node = create(parser, event, (struct tutti_node){ .kind = kind });
    if (parser->depth == MOST_DEPTH)
        fail(parser, node->place, tutti_text("values are nested beyond the limit of %d levels", MOST_DEPTH));
    else
        parser->open[parser->depth++] = (struct level){ .node = node, .anchor = text_of(anchor) };
}

static void end(struct parser *parser)
{
    struct level *level = &parser->open[--parser->depth];
    if (level->merged.count) {
        tutti_map_update(&level->merged, &level->node->members);
        level->node->members = level->merged;
    }
    attach(parser, level->node, level->anchor);
}

static void take(struct parser *parser, struct fy_event *event)
{
    if (event->type == FYET_SCALAR)
        take_scalar(parser, event);
    else if (event->type == FYET_ALIAS)
        take_alias(parser, event);
    else if (event->type == FYET_MAPPING_START)
        begin(parser, event, TUTTI_NODE_MAP, event->mapping_start.anchor);
    else if (event->type == FYET_SEQUENCE_START)
        begin(parser, event, TUTTI_NODE_LIST, event->sequence_start.anchor);
    else if ((event->type == FYET_MAPPING_END || event->type == FYET_SEQUENCE_END) && parser->depth)
        end(parser);
}

/* YAML forbids tabs in indentation, but editors put them there. And libfyaml takes a byte that is not UTF-8
 * for the end of the text. */
static const char *make_parsable(const char *file, const char *text)
{
    struct tutti_draft draft;
    FILE *out = tutti_draft_begin(&draft);
    struct tutti_place place = { file, 1 }, first_bad = { file, 0 };
    int indent = 0; /* -1 once the line has text */
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int bytes = *at < 0x80 ? 1 : tutti_utf8_length(at);
        if (indent >= 0 && *at == '\t') {
            indent += fprintf(out, "%*s", TAB_COLUMNS - indent % TAB_COLUMNS, "");
        } else if (bytes) {
            fwrite_unlocked(at, 1, (size_t)bytes, out);
            indent = *at == '\n' ? 0 : *at == ' ' && indent >= 0 ? indent + 1 : -1;
            place.line += *at == '\n';
        } else {
            fputs("\xef\xbf\xbd", out);
            indent = -1;
            first_bad = first_bad.line ? first_bad : place;
        }
        at += bytes ? bytes : 1;
    }
    if (indent != 0)
        fputc('\n', out);
    if (first_bad.line)
        tutti_place_warn(first_bad, "bytes that are not UTF-8 are read as U+FFFD");
    return tutti_draft_end(&draft);
}

static void discard(struct fy_diag *diagnostics, void *user, const char *text, size_t bytes)
{
    (void)diagnostics, (void)user, (void)text, (void)bytes;
}

const struct tutti_node *tutti_node_parse(const char *file, const char *text, struct tutti_map *anchors,
                                          const char **problem)
{
    struct parser parser = { .file = file, .anchors = anchors };
    if (!text[strspn(text, TUTTI_BLANKS)])
        fail(&parser, (struct tutti_place){ file, 0 }, "the file is empty");
    parser.text = make_parsable(file, text);
    struct fy_diag *diagnostics =
        fy_diag_create(&(struct fy_diag_cfg){ .output_fn = discard, .level = FYET_ERROR });
    struct fy_parse_cfg settings = { .flags = FYPCF_QUIET | FYPCF_SLOPPY_FLOW_INDENTATION |
                                              (anchors ? FYPCF_JSON_NONE : FYPCF_JSON_FORCE),
                                     .diag = diagnostics };
    struct fy_parser *source = diagnostics ? fy_parser_create(&settings) : NULL;
    if (!source || fy_parser_set_string(source, parser.text, strlen(parser.text)))
        tutti_die("out of memory");
    fy_diag_set_collect_errors(diagnostics, true);

    for (struct fy_event *event; !parser.problem && (event = fy_parser_parse(source));) {
        take(&parser, event);
        fy_parser_event_free(source, event);
    }
    void *position = NULL;
    const struct fy_diag_error *error = fy_diag_errors_iterate(diagnostics, &position);
    if (error || fy_parser_get_stream_error(source))
        fail(&parser, (struct tutti_place){ file, error ? error->line : 0 },
             tutti_text("bad %s: %s", anchors ? "YAML" : "JSON", error ? error->msg : "it cannot be parsed"));
    if (!parser.root)
        fail(&parser, (struct tutti_place){ file, 0 }, "the file holds no value");
    fy_diag_set_collect_errors(diagnostics, false);
    fy_parser_destroy(source);
    fy_diag_destroy(diagnostics);
    *problem = parser.problem;
    return parser.problem ? NULL : parser.root;
}

const struct tutti_node *tutti_node_load(const char *path, const char **problem)
{
    const char *text = tutti_file_read(path, MOST_RESULT_MIB * TUTTI_MIB, problem);
    return text ? tutti_node_parse(path, text, NULL, problem) : NULL;
}
