#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "numbers.h"
#include "report.h"

struct argument {
    const char *text; /* all of it, for messages */
    int count;
    char *items[MOST_LIST_ITEMS]; /* of its value, between commas */
};

static enum memory_kind kind_of(const struct argument *argument)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        if (strcmp(argument->items[0], memory_names[kind]) == 0)
            return kind;
    report_fatal("%s: the kinds of memory are host, reg_host, device and shared; -memtype also takes all and "
                 "random",
                 argument->text);
}

static void set_even_kind(struct options *options, const struct argument *argument)
{
    options->plan = PLAN_FIXED;
    options->even_kind = kind_of(argument);
}

static void set_odd_kind(struct options *options, const struct argument *argument)
{
    options->plan = PLAN_FIXED;
    options->odd_kind = kind_of(argument);
}

static void set_plan(struct options *options, const struct argument *argument)
{
    if (strcmp(argument->items[0], "all") == 0) {
        options->plan = PLAN_ALL;
    } else if (strcmp(argument->items[0], "random") == 0) {
        options->plan = PLAN_RANDOM;
    } else {
        set_even_kind(options, argument);
        set_odd_kind(options, argument);
    }
}

static void set_counts(struct options *options, const struct argument *argument)
{
    options->count_count = argument->count;
    for (int i = 0; i < argument->count; i++)
        options->counts[i] = number_parse(argument->items[i], 0, argument->text);
}

static void set_elements(struct options *options, const struct argument *argument)
{
    options->element_count = argument->count;
    for (int i = 0; i < argument->count; i++)
        options->elements[i] = element_parse(argument->items[i], argument->text);
}

static void set_layouts(struct options *options, const struct argument *argument)
{
    options->least_layouts = number_parse(argument->items[0], 1, argument->text);
    options->most_layouts =
        number_parse(argument->items[argument->count - 1], options->least_layouts, argument->text);
}

static void set_seed(struct options *options, const struct argument *argument)
{
    options->seed = number_parse(argument->items[0], 0, argument->text);
}

static void set_repeat(struct options *options, const struct argument *argument)
{
    options->repeat = number_parse(argument->items[0], 1, argument->text);
}

static const struct option {
    const char *prefix;
    unsigned needs;
    int most_items;
    void (*set)(struct options *options, const struct argument *argument);
} known[] = {
    { "-memtype=", 0, 1, set_plan },
    { "-evenmemtype=", 0, 1, set_even_kind },
    { "-oddmemtype=", 0, 1, set_odd_kind },
    { "-counts=", TAKES_COUNTS, MOST_LIST_ITEMS, set_counts },
    { "-count=", TAKES_COUNTS, 1, set_counts },
    { "-typelist=", TAKES_LAYOUTS, MOST_LIST_ITEMS, set_elements },
    { "-type=", TAKES_LAYOUTS, 1, set_elements },
    { "-testsizes=", TAKES_LAYOUTS, 2, set_layouts },
    { "-testsize=", TAKES_LAYOUTS, 1, set_layouts },
    { "-seed=", TAKES_LAYOUTS, 1, set_seed },
    { "-repeat=", TAKES_LAYOUTS, 1, set_repeat },
};

static const struct option *option_for(const char *text, unsigned takes)
{
    char offered[256] = "";
    for (const struct option *option = known; option < known + sizeof known / sizeof *known; option++) {
        if (option->needs & ~takes)
            continue;
        if (strncmp(text, option->prefix, strlen(option->prefix)) == 0)
            return option;
        size_t used = strlen(offered);
        snprintf(offered + used, sizeof offered - used, " %s", option->prefix);
    }
    report_fatal("%s: unknown argument; this program takes%s", text, offered);
}

static void parse_argument(struct options *options, const char *text, unsigned takes)
{
    const struct option *option = option_for(text, takes);
    struct argument argument = { .text = text };
    for (char *rest = strdupa(text + strlen(option->prefix)); rest;) {
        if (argument.count == option->most_items)
            report_fatal("%s: too many values; the limit is %d", text, option->most_items);
        argument.items[argument.count++] = strsep(&rest, ",");
    }
    option->set(options, &argument);
}

void options_parse(struct options *options, char **arguments, unsigned takes)
{
    *options = (struct options){
        .count_count = 1,
        .counts = { 10 },
        .element_count = 1,
        .elements = { element_parse("MPI_INT", "the default type") },
        .repeat = 1,
        .least_layouts = 2,
        .most_layouts = 50,
    };
    for (; *arguments; arguments++)
        parse_argument(options, *arguments, takes);
    if (options->plan == PLAN_RANDOM && !(takes & TAKES_LAYOUTS))
        report_fatal("-memtype=random: this program has no seeded cases; try -memtype=all");
}
