#include "exec/cuda/bundle.h"

#include "exec/cuda/work.h"

static bool touches(const struct tutti_cuda_bundle *bundle, int shares, enum tutti_role role,
                    uint64_t address, size_t bytes)
{
    bool found = false;
    for (int i = 0; i < shares; i++) {
        uint64_t other = bundle->launch.references[i][role];
        found |= tutti_max(address, other) < tutti_min(address + bytes, other + bundle->bytes[i][role]);
    }
    return found;
}

static bool can_join(const struct tutti_cuda_bundle *bundle, const struct tutti_cuda *leader,
                     struct tutti_signature signature, const struct tutti_cuda_share *shares)
{
    int ranks = leader->team->size, taken = bundle->calls * ranks;
    if (leader != bundle->leader || bundle->calls == TUTTI_BUNDLE_CALLS ||
        taken + ranks > TUTTI_BUNDLE_SHARES ||
        tutti_signature_form(signature) != tutti_signature_form(bundle->launch.signature))
        return false;
    for (const struct tutti_cuda_share *share = shares; share < shares + ranks; share++)
        for (enum tutti_role own = 0; own < TUTTI_ROLE_COUNT; own++)
            for (enum tutti_role other = 0; other < TUTTI_ROLE_COUNT && share->bytes[own]; other++)
                if ((own == TUTTI_ROLE_RECV || other == TUTTI_ROLE_RECV) &&
                    touches(bundle, taken, other, share->references[own], share->bytes[own]))
                    return false;
    return true;
}

ncclResult_t tutti_cuda_bundle_add(struct tutti_cuda_bundle *bundle, const struct tutti_cuda *leader,
                                   struct tutti_signature signature, const struct tutti_cuda_share *shares)
{
    struct tutti_collective_launch *launch = &bundle->launch;
    if (bundle->calls && !can_join(bundle, leader, signature, shares))
        TUTTI_TRY(tutti_cuda_bundle_flush(bundle));
    if (bundle->calls == 0) {
        bundle->leader = leader;
        tutti_cuda_work_begin(launch, leader, signature, -1);
    }
    for (int rank = 0; rank < leader->team->size; rank++) {
        int index = launch->shares++;
        memcpy(launch->references[index], shares[rank].references, sizeof shares->references);
        memcpy(bundle->bytes[index], shares[rank].bytes, sizeof shares->bytes);
        launch->stored_scalars |= (uint32_t)(shares[rank].bytes[TUTTI_ROLE_SCALAR] != 0) << index;
    }
    tutti_cuda_work_add(launch, bundle->calls++, signature.count);
    return ncclSuccess;
}

ncclResult_t tutti_cuda_bundle_flush(struct tutti_cuda_bundle *bundle)
{
    if (bundle->calls == 0)
        return ncclSuccess;
    bundle->calls = 0;
    return tutti_cuda_work_launch(&bundle->launch, bundle->leader, bundle->lane);
}
