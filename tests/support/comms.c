#include "support/comms.h"

#include <stdlib.h>
#include <string.h>

static struct tutti_test_rank *ranks_copy(const struct tutti_test_rank *self)
{
    size_t count = (size_t)self->driven;
    return memcpy(memory_allocate(count, sizeof *self), self, count * sizeof *self);
}

static void group_start_if_several(const struct tutti_test_rank *self)
{
    if (self->driven > 1)
        TUTTI_ASSERT_OK(ncclGroupStart());
}

static void group_end_if_several(const struct tutti_test_rank *self)
{
    ncclResult_t result = self->driven > 1 ? ncclGroupEnd() : ncclSuccess;
    for (int i = 0; i < self->driven; i++)
        TUTTI_ASSERT_OK(result_await(result, self[i].comm));
    tutti_test_barrier();
}

struct tutti_test_rank *ranks_join_again(struct tutti_test_rank *self, ncclConfig_t *config)
{
    struct tutti_test_rank *ranks = ranks_copy(self);
    ncclUniqueId id = shared_id_create(self);
    group_start_if_several(ranks);
    FOR_EACH_RANK (rank, ranks) {
        rank_select(rank);
        ncclResult_t result = ncclCommInitRankConfig(&rank->comm, rank->ranks, id, rank->rank, config);
        if (ranks->driven == 1 || result != ncclInProgress)
            TUTTI_ASSERT_OK(result_await(result, rank->comm));
    }
    group_end_if_several(ranks);
    return ranks;
}

bool ranks_are_apart(void)
{
    const char *machines = getenv("TUTTI_TEST_MACHINES");
    return machines && *machines;
}

char *report_await(pid_t process, const char *part, bool is_wanted)
{
    tutti_test_note("waiting for the report to %s '%s'", is_wanted ? "have" : "lose", part);
    for (;; sleep_us(2000)) {
        char *text = NULL;
        TUTTI_ASSERT_OK(tutti_process_report(process, TUTTI_MOST_REPORTED_CALLS, &text));
        TUTTI_ASSERT(text);
        if ((strstr(text, part) != NULL) == is_wanted)
            return text;
        free(text);
    }
}

void rank_describe(struct tutti_test_rank *rank)
{
    TUTTI_ASSERT_OK(ncclCommUserRank(rank->comm, &rank->rank));
    TUTTI_ASSERT_OK(ncclCommCount(rank->comm, &rank->ranks));
    TUTTI_ASSERT_OK(ncclCommCuDevice(rank->comm, &rank->device));
}

struct tutti_test_rank *ranks_split(struct tutti_test_rank *self,
                                    struct split_choice (*choose)(int rank, int ranks))
{
    struct tutti_test_rank *ranks = ranks_copy(self);
    group_start_if_several(ranks);
    for (int i = 0; i < self->driven; i++) {
        struct split_choice choice = choose(self[i].rank, self->ranks);
        TUTTI_ASSERT_OK(ncclCommSplit(self[i].comm, choice.color, choice.key, &ranks[i].comm, NULL));
    }
    group_end_if_several(ranks);
    FOR_EACH_RANK (rank, ranks)
        if (rank->comm)
            rank_describe(rank);
    return ranks;
}

void ranks_destroy(struct tutti_test_rank *ranks)
{
    FOR_EACH_RANK (rank, ranks)
        TUTTI_ASSERT_OK(ncclCommDestroy(rank->comm));
    tutti_test_barrier();
    free(ranks);
}

struct tutti_test_rank *ranks_create_all(int count, const int *devices)
{
    ncclComm_t comms[TUTTI_MAX_RANKS];
    TUTTI_ASSERT_OK(ncclCommInitAll(comms, count, devices));
    struct tutti_test_rank *ranks = memory_allocate((size_t)count, sizeof *ranks);
    for (int i = 0; i < count; i++) {
        ranks[i] = (struct tutti_test_rank){ .driven = count - i, .comm = comms[i] };
        rank_describe(&ranks[i]);
        TUTTI_ASSERT_EQ(ranks[i].rank, i);
        TUTTI_ASSERT_EQ(ranks[i].ranks, count);
        struct tutti_kit_stream stream = { 0 };
        rank_select(&ranks[i]);
        if (rank_is_gpu(&ranks[i]))
            ASSERT_KIT(tutti_kit_stream_create(&stream, true));
        ranks[i].stream = stream.handle;
    }
    return ranks;
}

void ranks_destroy_all(struct tutti_test_rank *ranks)
{
    FOR_EACH_RANK (rank, ranks) {
        TUTTI_ASSERT_OK(ncclCommDestroy(rank->comm));
        ASSERT_KIT(tutti_kit_stream_destroy(rank_stream(rank)));
    }
    free(ranks);
}
