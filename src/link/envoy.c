#include "link/envoy.h"

#include <errno.h>
#include <stdlib.h>

#include "link/circle.h"
#include "link/mirror.h"

struct tutti_envoy {
    struct tutti_circle circle; /* with a place for each machine */
    struct tutti_team *team;
    const struct tutti_lineage *lineage;
    int ranks[]; /* in the parent */
};

static ncclResult_t check(void *context, int awaited)
{
    const struct tutti_envoy *envoy = context;
    TUTTI_TRY(tutti_team_interruption(envoy->team));
    return tutti_team_require_willing(envoy->team, envoy->lineage, awaited);
}

ncclResult_t tutti_envoy_appoint(struct tutti_team *team)
{
    const struct tutti_machines *machines = &team->machines;
    int own = machines->of_rank[team->rank];
    if (machines->places[team->rank] != machines->starts[own])
        return ncclSuccess;
    struct tutti_envoy *envoy = malloc(sizeof *envoy + (size_t)machines->count * sizeof *envoy->ranks);
    if (!envoy)
        return TUTTI_FAIL_ERRNO(ENOMEM, "meet the other machines");
    *envoy = (struct tutti_envoy){ { team->lineage->parent, team->lineage->meeting,
                                     tutti_team_key_label(&team->key), machines->count, own, envoy->ranks,
                                     machines->starts, team->timeout_ns, check, .context = envoy },
                                   team,
                                   team->lineage };
    for (int machine = 0; machine < machines->count; machine++)
        envoy->ranks[machine] = team->lineage->ranks[machines->roster[machines->starts[machine]]];
    team->envoy = envoy;
    return ncclSuccess;
}

/* A rank's record has its bytes and, in the first gather, its member before them. */
ncclResult_t tutti_envoy_exchange(struct tutti_envoy *envoy, size_t bytes)
{
    struct tutti_team *team = envoy->team;
    const struct tutti_machines *machines = &team->machines;
    uint64_t gather = team->seat->gathers;
    size_t member_bytes = gather == 1 ? sizeof(struct tutti_member) : 0, record_bytes = member_bytes + bytes;
    char *records = malloc((size_t)team->size * record_bytes + 1);
    if (!records)
        return tutti_team_agree(team, TUTTI_FAIL_ERRNO(ENOMEM, "meet the other machines"));
    for (int place = machines->starts[envoy->circle.place]; place < machines->starts[envoy->circle.place + 1];
         place++) {
        char *record = records + (size_t)place * record_bytes;
        memcpy(record, tutti_team_member(team, machines->roster[place]), member_bytes);
        memcpy(record + member_bytes, tutti_team_gathered(team, machines->roster[place]), bytes);
    }

    ncclResult_t result = tutti_circle_gather(&envoy->circle, records, record_bytes);
    for (int rank = 0; rank < team->size && result == ncclSuccess; rank++) {
        const char *record = records + (size_t)machines->places[rank] * record_bytes;
        if (machines->of_rank[rank] == envoy->circle.place)
            continue;
        if (member_bytes)
            tutti_mirror_seat(team, rank, record);
        tutti_mirror_gather(team, rank, gather, record + member_bytes, bytes);
    }
    free(records);
    return envoy->circle.objection.result ? tutti_team_fail(team, result, "%s", envoy->circle.objection.text)
                                          : result;
}

void tutti_envoy_dismiss(struct tutti_envoy *envoy, ncclResult_t result, const char *text)
{
    if (envoy && result != ncclSuccess)
        tutti_circle_object(&envoy->circle, result, "%s", text);
    free(envoy);
}
