#include "element.h"

#include <stdio.h>
#include <string.h>

#include "numbers.h"
#include "report.h"

static const struct type *type_named(const char *name, const char *source)
{
    for (const struct type *type = types; type->name; type++)
        if (strcmp(name, type->name) == 0)
            return type;
    report_fatal("%s: '%s' is not one of MPI's predefined types for C", source, name);
}

static size_t round_up(size_t bytes, size_t alignment)
{
    return (bytes + alignment - 1) / alignment * alignment;
}

struct element element_parse(const char *text, const char *source)
{
    struct element element = { .is_struct = strpbrk(text, ":+") != NULL, .alignment = 1 };
    char copy[sizeof element.name];
    if (snprintf(element.name, sizeof element.name, "%s", text) >= (int)sizeof element.name)
        report_fatal("%s: a type has at most %zu characters", source, sizeof element.name - 1);
    memcpy(copy, element.name, sizeof copy);

    for (char *rest = copy; rest;) {
        if (element.field_count == MOST_FIELDS)
            report_fatal("%s: a struct has at most %d fields", source, MOST_FIELDS);
        char *length = strsep(&rest, "+");
        const struct type *type = type_named(strsep(&length, ":"), source);
        struct field field = { type, length ? number_parse(length, 1, source) : 1,
                               round_up(element.bytes, type->alignment) };
        element.fields[element.field_count++] = field;
        element.bytes = field.offset + (size_t)field.length * type->bytes;
        if (element.alignment < type->alignment)
            element.alignment = type->alignment;
    }
    element.bytes = round_up(element.bytes, element.alignment);
    return element;
}

MPI_Datatype element_create_type(const struct element *element)
{
    if (!element->is_struct)
        return element->fields[0].type->handle;
    int lengths[MOST_FIELDS];
    MPI_Aint offsets[MOST_FIELDS];
    MPI_Datatype handles[MOST_FIELDS], type;
    for (int i = 0; i < element->field_count; i++) {
        lengths[i] = element->fields[i].length;
        offsets[i] = (MPI_Aint)element->fields[i].offset;
        handles[i] = element->fields[i].type->handle;
    }
    MPI_Type_create_struct(element->field_count, lengths, offsets, handles, &type);
    return type;
}

void element_store(const struct element *element, char *place, int64_t *next, bool is_poison)
{
    for (const struct field *field = element->fields; field < element->fields + element->field_count;
         field++) {
        const struct type *type = field->type;
        char *item = place + field->offset;
        for (int i = 0; i < field->length; i++, item += type->bytes, ++*next) {
            int64_t number = is_poison ? ~*next : *next;
            /* MPI copies the unused bytes of a long double too, so all ranks must agree on them. */
            if (type->alignment > sizeof(double))
                memset(item, 0, type->value_bytes);
            type->store(item, (struct value){ number, number });
        }
    }
}
