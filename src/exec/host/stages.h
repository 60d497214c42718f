/* stages.h: what the files of collective.h share. Those that return a bool give false if the team has failed.
 */
#ifndef TUTTI_EXEC_HOST_STAGES_H
#define TUTTI_EXEC_HOST_STAGES_H

#include "exec/host/collective.h"

/* The larger of the buffers that a call has on any rank. */
TUTTI_INLINE size_t tutti_widest_bytes(struct tutti_signature signature, int ranks)
{
    struct tutti_shape shape = tutti_shape_of(signature.kind);
    bool by_rank = shape.sources == TUTTI_SIDE_EACH || shape.dests == TUTTI_SIDE_EACH;
    return tutti_signature_block_bytes(signature) * (by_rank ? (size_t)ranks : 1);
}

/* ---- collective.c ---- */

/* An all-gather, in place, of the executor's own records. */
void tutti_stage_records(struct tutti_collective *collective, enum tutti_stage stage, void *records,
                         size_t record_bytes);
void tutti_stage_barrier(struct tutti_collective *collective, enum tutti_stage stage);
/* The schedule of an even call. */
void tutti_stage_even(struct tutti_collective *collective, const struct tutti_call *call, bool direct);
/* The call's data, through staging. */
bool tutti_stage_data(struct tutti_collective *collective, const struct tutti_call *call);
bool tutti_stage_ragged(struct tutti_collective *collective, const struct tutti_call *call);

/* ---- direct.c ---- */

/* For a long even call on one machine. */
bool tutti_direct_start(struct tutti_collective *collective, const struct tutti_call *call);
/* Once one of its stages is done. */
bool tutti_direct_go_on(struct tutti_collective *collective, const struct tutti_call *call);

#endif
