/* signature.h: the part of a call on which ranks must agree. */
#ifndef TUTTI_PLAN_SIGNATURE_H
#define TUTTI_PLAN_SIGNATURE_H

#include <string.h>

#include "base/types.h"
#include "base/util.h"
#include "plan/collective.h"

/* Fields that a kind does not use are 0, so signatures compare as two words. */
struct tutti_signature {
    uint64_t count; /* elements in a block: the longest if they are listed, and 0 if they are ragged */
    int32_t root;   /* or the peer of a send or receive, or a digest of listed lengths */
    uint8_t kind;   /* enum tutti_kind */
    uint8_t type;   /* ncclDataType_t */
    uint16_t op;    /* enum tutti_op; in a send or receive, a count below TUTTI_REFUSAL_COUNTS */
};

/* The operator of a call that was refused for an invalid argument. It still takes its place in the order, or
 * the rank's next call would pair with its peers' present one. */
enum { TUTTI_OP_REFUSED = 0xffff, TUTTI_REFUSAL_COUNTS = 1 << 11 };

/* The operator of a send or a receive that has a tag. */
enum { TUTTI_OP_TAGGED = TUTTI_OP_REFUSED - 1 };

static inline bool tutti_signature_awaits_anyone(struct tutti_signature signature)
{
    return signature.kind == TUTTI_RECV && signature.root == TUTTI_ANY_RANK;
}

static inline struct tutti_signature tutti_signature_refused(enum tutti_kind kind)
{
    struct tutti_signature refused = { 0, 0, (uint8_t)kind, 0, TUTTI_OP_REFUSED };
    return refused;
}

/* Whether a collective has nothing to do but be announced. */
static inline bool tutti_signature_is_empty(struct tutti_signature signature)
{
    if (TUTTI_LIKELY(signature.count))
        return false;
    enum tutti_form form = tutti_shape_of((enum tutti_kind)signature.kind).form;
    return (form != TUTTI_FORM_RAGGED && form != TUTTI_FORM_BARE) || signature.op == TUTTI_OP_REFUSED;
}

/* Everything but the count. */
static inline uint64_t tutti_signature_form(struct tutti_signature signature)
{
    uint64_t form;
    memcpy(&form, (const char *)&signature + offsetof(struct tutti_signature, root), sizeof form);
    return form;
}

/* For one that has just been stored field by field, on which a wider load would stall. */
static inline struct tutti_signature tutti_signature_load(const volatile struct tutti_signature *stored)
{
    struct tutti_signature signature = { stored->count, stored->root, stored->kind, stored->type,
                                         stored->op };
    return signature;
}

static inline bool tutti_signature_equal(struct tutti_signature a, struct tutti_signature b)
{
    return a.count == b.count && tutti_signature_form(a) == tutti_signature_form(b);
}

static inline uint64_t tutti_signature_hash(struct tutti_signature signature)
{
    return tutti_hash_chain(signature.count, tutti_signature_form(signature));
}

static inline size_t tutti_signature_block_bytes(struct tutti_signature signature)
{
    return signature.count * tutti_type_bytes((ncclDataType_t)signature.type);
}

/* Adds a block to a digest that starts at 0, and whose upper half is a listed call's `root`. */
static inline uint64_t tutti_listed_digest(uint64_t digest, size_t block_bytes)
{
    return tutti_hash_chain(digest, block_bytes + 1);
}

const char *tutti_kind_name(enum tutti_kind kind);

/* As in "ncclReduce(count 8, float32, sum, root 2)". */
struct tutti_signature_text {
    char text[128];
};
struct tutti_signature_text tutti_signature_describe(struct tutti_signature signature);

#endif
