/* values.h: inputs and a reference for every type and operator, tutti.h's among them, in plain C. Results are
 * exact in any order of up to 8 ranks. */
#ifndef TESTS_SUPPORT_VALUES_H
#define TESTS_SUPPORT_VALUES_H

#include <stdint.h>
#include <tutti.h>

struct value_rule {
    const char *name;
    ncclDataType_t type;
    ncclRedOp_t op;
    size_t bytes;
    void (*draw)(void *value, uint64_t random);
    void (*fold)(void *total, const void *value);
};

extern const struct value_rule value_rules[];
extern const size_t value_rule_count;

#endif
