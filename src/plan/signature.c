#include "plan/signature.h"

#include <inttypes.h>
#include <stdio.h>

const char *tutti_kind_name(enum tutti_kind kind)
{
#define NAME(kind, name, ...) name,
    static const char *const names[] = { TUTTI_COLLECTIVES(NAME) "ncclSend", "ncclRecv", "a one-sided call" };
#undef NAME
    return kind < TUTTI_KIND_COUNT ? names[kind] : "communicator set-up";
}

struct tutti_signature_text tutti_signature_describe(struct tutti_signature signature)
{
    struct tutti_signature_text described;
    enum tutti_kind kind = signature.kind;
    if (kind >= TUTTI_ONE_SIDED || kind == TUTTI_BARRIER || signature.op == TUTTI_OP_REFUSED) {
        snprintf(described.text, sizeof described.text, "%s%s", tutti_kind_name(kind),
                 signature.op == TUTTI_OP_REFUSED ? "(refused for an invalid argument)" : "");
        return described;
    }

    char count[56] = "", op[16] = "", rank[24] = "";
    if (tutti_shape_of(kind).form == TUTTI_FORM_LISTED)
        snprintf(count, sizeof count, "counts up to %" PRIu64 ", digest %08" PRIx32 ", ", signature.count,
                 (uint32_t)signature.root);
    else if (tutti_shape_of(kind).form != TUTTI_FORM_RAGGED)
        snprintf(count, sizeof count, "count %" PRIu64 ", ", signature.count);
    const char *name = tutti_kind_name(kind);
    if (signature.op == TUTTI_OP_TAGGED)
        name = kind == TUTTI_SEND ? "tutti_tagged_send" : "tutti_tagged_recv";
    if (tutti_signature_awaits_anyone(signature)) {
        snprintf(rank, sizeof rank, ", any peer");
    } else if (!tutti_kind_is_collective(kind)) {
        snprintf(rank, sizeof rank, ", peer %d", signature.root);
    } else {
        if (tutti_shape_reduces(tutti_shape_of(kind)))
            snprintf(op, sizeof op, ", %s", tutti_op_name(signature.op));
        if (tutti_shape_has_root(tutti_shape_of(kind)))
            snprintf(rank, sizeof rank, ", root %d", signature.root);
    }
    snprintf(described.text, sizeof described.text, "%s(%s%s%s%s)", name, count,
             tutti_type_name(signature.type), op, rank);
    return described;
}
