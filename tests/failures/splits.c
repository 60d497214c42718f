/* Splits that meet in their parent's segment or by its post, and children that take over an ended sibling's
 * segment. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "failures/holdings.h"
#include "failures/trial.h"

/* This process's segments, with the sums of their inode numbers and of their memory. */
struct segments {
    int count;
    uint64_t inodes, bytes;
};

static struct segments segments_get(void)
{
    struct segments segments = { 0 };
    DIR *folder = opendir("/proc/self/fd");
    TUTTI_ASSERT(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[64] = "";
        struct stat status;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
            !strstr(target, "tutti-team"))
            continue;
        TUTTI_ASSERT_EQ(fstatat(dirfd(folder), entry->d_name, &status, 0), 0);
        segments.count++, segments.inodes += status.st_ino,
            segments.bytes += (uint64_t)status.st_blocks * 512;
    }
    closedir(folder);
    return segments;
}

static struct split_choice keep_order(int rank, int ranks)
{
    (void)ranks;
    return (struct split_choice){ 0, rank };
}

static struct split_choice reverse_order(int rank, int ranks)
{
    return (struct split_choice){ 0, ranks - rank };
}

static struct split_choice pair_neighbours(int rank, int ranks)
{
    (void)ranks;
    return (struct split_choice){ rank / 2, rank };
}

static struct split_choice pair_across(int rank, int ranks)
{
    (void)ranks;
    return (struct split_choice){ rank % 2, rank };
}

/* Siblings make the same calls on other values, so whatever one left behind would pass for the next one's. */
static void use_up(struct tutti_test_rank *child, uint64_t turn, size_t count)
{
    struct batch batch = batch_create(child, (struct batch_options){ .skewed = true });
    batch_add(&batch, CALL(ALL_REDUCE, Int, .count = count, .seed = turn + 1));
    batch_add(&batch, CALL(BROADCAST, Int, .count = count, .seed = turn + 1));
    batch_add(&batch, CALL(SEND_RECV, Int, .count = count, .seed = turn + 1));
    batch_run(&batch);
    ranks_destroy(child);
}

static void skip_if_apart(void)
{
    if (ranks_are_apart())
        TUTTI_TEST_SKIP("needs one machine");
}

TUTTI_TEST_RANKS(Split, SiblingsSeeNothingOfEachOther, EXACTLY(4), HOST, SWEEP,
                 .variants = { "TUTTI_COUNTERS=zero", "TUTTI_COUNTERS=wrapping" })
{
    struct split_choice (*const choices[])(int, int) = { keep_order,      keep_order,      reverse_order,
                                                         pair_neighbours, pair_neighbours, pair_across };
    for (uint64_t turn = 0; turn < 2 * TUTTI_COUNT_OF(choices); turn++)
        use_up(ranks_split(self, choices[turn % TUTTI_COUNT_OF(choices)]), turn,
               turn < TUTTI_COUNT_OF(choices) ? 3 : 100000);
}

/* Every rank draws all the colours and keys, and so knows who should be where. */
TUTTI_TEST_RANKS(Split, RandomColoursAndKeys, .min_ranks = 2, .max_ranks = 8, PROCESSES, HOST)
{
    for (uint64_t turn = 0; turn < 24; turn++) {
        int colors[8], keys[8], expected[8], members[8], size = 0;
        for (int rank = 0; rank < self->ranks; rank++) {
            uint64_t drawn = tutti_kit_random(tutti_test_seed() + turn, (uint64_t)rank);
            colors[rank] = (int)(drawn % (2 + turn % 3)) - 1, keys[rank] = (int)(drawn >> 32) % 3;
        }
        for (int key = -2; key <= 2; key++)
            for (int rank = 0; rank < self->ranks; rank++)
                if (keys[rank] == key && colors[rank] == colors[self->rank])
                    expected[size++] = rank;
        ncclComm_t child;
        TUTTI_ASSERT_OK(ncclCommSplit(self->comm, colors[self->rank], keys[self->rank], &child, NULL));
        TUTTI_ASSERT_EQ(child == NULL, colors[self->rank] == NCCL_SPLIT_NOCOLOR);
        if (!child)
            continue;
        TUTTI_ASSERT_OK(ncclAllGather(&self->rank, members, 1, ncclInt, child, NULL));
        TUTTI_ASSERT_EQ(memcmp(members, expected, (size_t)size * sizeof *members), 0);
        TUTTI_ASSERT_OK(ncclCommDestroy(child));
    }
}

static void short_lives_run(struct tutti_test_rank *self, int lives)
{
    for (int life = 0; life < lives; life++)
        use_up(ranks_split(self, life % 2 ? keep_order : reverse_order), (uint64_t)life, 3);
    tutti_test_barrier();
}

TUTTI_TEST_RANKS(Split, AThousandChildrenHoldNothing, EXACTLY(2), PROCESSES, HOST, .isolated = true,
                 .env = { UNCACHED_HEAP })
{
    short_lives_run(self, 100);
    struct holdings before = holdings_get();
    short_lives_run(self, 1000);
    holdings_check_flat(before);
}

TUTTI_TEST_RANKS(Split, RefusalsHoldNothing, EXACTLY(2), PROCESSES, HOST, .isolated = true, QUIET,
                 .env = { UNCACHED_HEAP })
{
    if (!ranks_are_apart())
        TUTTI_TEST_SKIP("needs several machines");
    short_lives_run(self, 100);
    /* A burst of objections gives the post all the outboxes that it will need. */
    for (int turn = 0; turn < 64; turn++)
        TUTTI_ASSERT(ncclCommSplit(self->comm, 0, 0, NULL, NULL) != ncclSuccess);
    short_lives_run(self, 2);
    struct holdings before = holdings_get();
    for (int turn = 0; turn < 200; turn++) {
        ncclComm_t child;
        TUTTI_ASSERT(ncclCommSplit(self->comm, 0, 0, self->rank == turn % 2 ? NULL : &child, NULL) !=
                     ncclSuccess);
        TUTTI_ASSERT_OK(tutti_barrier(self->comm, NULL));
    }
    short_lives_run(self, 2);
    holdings_check_flat(before);
}

/* Only the parent then knows that the ranks are on two machines. */
TUTTI_TEST_RANKS(Split, KeepsMachinesOfOneHostApart, EXACTLY(4), PROCESSES, HOST, .isolated = true,
                 .env = { "TUTTI_TEST_MACHINES=0,1,0,1", "NCCL_SOCKET_IFNAME=lo", "TUTTI_TIMEOUT=10s" })
{
    unsetenv("NCCL_HOSTID");
    ncclComm_t children[16];
    for (size_t i = 0; i < TUTTI_COUNT_OF(children); i++) {
        TUTTI_ASSERT_OK(ncclCommSplit(self->comm, 0, 0, &children[i], NULL));
        TUTTI_ASSERT_OK(tutti_barrier(children[i], NULL));
    }
    for (size_t i = 0; i < TUTTI_COUNT_OF(children); i++)
        TUTTI_ASSERT_OK(ncclCommDestroy(children[i]));
}

TUTTI_TEST_RANKS(Split, AChildWithShortCallsTakesOneDescriptor, EXACTLY(2), PROCESSES, HOST)
{
    ncclComm_t children[8];
    int before = 0;
    for (size_t i = 0; i < TUTTI_COUNT_OF(children); i++) {
        TUTTI_ASSERT_OK(ncclCommSplit(self->comm, 0, 0, &children[i], NULL));
        TUTTI_ASSERT_OK(tutti_barrier(children[i], NULL));
        before = i ? before : holdings_get().descriptors;
    }
    TUTTI_ASSERT_EQ(holdings_get().descriptors - before, (int)TUTTI_COUNT_OF(children) - 1);
    for (size_t i = 0; i < TUTTI_COUNT_OF(children); i++)
        TUTTI_ASSERT_OK(ncclCommDestroy(children[i]));
}

/* A child's name is a hash of the split's number and the colour, which must not cancel out. */
TUTTI_TEST_RANKS(Split, ColoursOfAGroupDoNotCollide, EXACTLY(2), PROCESSES, HOST)
{
    enum { SPLITS = 4 };
    ncclComm_t children[SPLITS];
    TUTTI_ASSERT_OK(ncclGroupStart());
    for (int i = 0; i < SPLITS; i++)
        TUTTI_ASSERT_OK(
            ncclCommSplit(self->comm, (i + 1) << 8, i % 2 ? self->rank : -self->rank, &children[i], NULL));
    TUTTI_ASSERT_OK(ncclGroupEnd());
    for (int i = 0; i < SPLITS; i++) {
        int sum = i;
        TUTTI_ASSERT_OK(ncclAllReduce(&sum, &sum, 1, ncclInt, ncclSum, children[i], NULL));
        TUTTI_ASSERT_EQ(sum, 2 * i);
        TUTTI_ASSERT_OK(ncclCommDestroy(children[i]));
    }
}

TUTTI_TEST_RANKS(Split, ASpareSegmentIsSmallAndHiddenAndEndsWithTheParent, EXACTLY(2), PROCESSES, HOST)
{
    skip_if_apart();
    struct segments before = segments_get();
    struct tutti_test_rank *parent = ranks_join_again(self, NULL);
    use_up(ranks_split(parent, keep_order), 0, 1000000);
    struct segments kept = segments_get();
    TUTTI_ASSERT_EQ(kept.count, before.count + 2);
    TUTTI_ASSERT(kept.bytes < before.bytes + TUTTI_MIB);
    char *report = report_await(getpid(), "communicator", true);
    TUTTI_ASSERT_EQ(text_count(report, " ranks\n"), before.count + 1);
    TUTTI_ASSERT(!strstr(report, "being made"));
    free(report);

    struct tutti_test_rank *child = ranks_split(parent, reverse_order);
    TUTTI_ASSERT_EQ(segments_get().inodes, kept.inodes);
    use_up(ranks_split(parent, keep_order), 1, 3);
    ranks_destroy(parent);
    TUTTI_ASSERT_EQ(segments_get().count, before.count + 1);
    use_up(child, 2, 3);
    TUTTI_ASSERT_EQ(segments_get().inodes, before.inodes);
}

TUTTI_TEST_RANKS(Split, ASiblingThatOneRankStillUsesIsLeftAlone, EXACTLY(2), PROCESSES, HOST)
{
    ncclComm_t first;
    int value = self->rank ? 0 : 7;
    TUTTI_ASSERT_OK(ncclCommSplit(self->comm, 0, 0, &first, NULL));
    TUTTI_ASSERT_OK(tutti_barrier(first, NULL));
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(ncclBcast(&value, 1, ncclInt, 0, first, NULL));
        TUTTI_ASSERT_OK(ncclCommDestroy(first));
    }
    use_up(ranks_split(self, keep_order), 0, 3);
    if (self->rank == 1) {
        TUTTI_ASSERT_OK(ncclBcast(&value, 1, ncclInt, 0, first, NULL));
        TUTTI_ASSERT_OK(ncclCommDestroy(first));
    }
    TUTTI_ASSERT_EQ(value, 7);
    tutti_test_barrier();
    use_up(ranks_split(self, keep_order), 1, 3);
}

/* The victim's number was a survivor's in the sibling. */
TUTTI_TEST_RANKS(Split, ADeathShowsInASiblingsSegment, EXACTLY(3), PROCESSES, HOST, QUIET)
{
    use_up(ranks_split(self, keep_order), 0, 3);
    struct tutti_test_rank *child = ranks_split(self, reverse_order);
    tutti_test_barrier();
    if (self->rank == 0)
        tutti_test_die();
    uint64_t started_ns = tutti_now_ns();
    ASSERT_REFUSED(tutti_barrier(child->comm, NULL), ncclRemoteError, "rank 2");
    ASSERT_WITHIN(started_ns, 1000);
    broken_comm_end(child, ncclRemoteError);
    free(child);
    ncclComm_t never;
    ASSERT_REFUSED(ncclCommSplit(self->comm, 0, 0, &never, NULL), ncclRemoteError, "rank 0");
}

/* The delays lie round the time for which ranks wait in the parent. */
TUTTI_TEST_RANKS(Split, ARankMayBeLate, EXACTLY(3), PROCESSES, HOST)
{
    for (unsigned turn = 0; turn < 9; turn++) {
        sleep_us((unsigned)self->rank == turn % 3 ? 7000 * turn : 0);
        use_up(ranks_split(self, reverse_order), turn, 3);
    }
}

TUTTI_TEST_RANKS(Split, IsRefusedIfItMeetsAGrow, EXACTLY(3), PROCESSES, HOST, QUIET)
{
    for (unsigned late_us = 0; late_us <= 100000; late_us += 100000) {
        ncclComm_t child;
        sleep_us(self->rank == 1 ? late_us : 0);
        ASSERT_REFUSED(self->rank == 1 ? ncclCommGrow(self->comm, 4, NULL, -1, &child, NULL)
                                       : ncclCommSplit(self->comm, 0, 0, &child, NULL),
                       ncclInvalidUsage, "rank 0 called ncclCommSplit, but rank 1 called ncclCommGrow");
    }
    use_up(ranks_split(self, keep_order), 0, 3);
}

/* The split itself is sound, but its group is not. */
TUTTI_TEST_RANKS(Split, ThatAGroupDropsIsRefusedToThePeers, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    ncclComm_t child;
    uint64_t started_ns = tutti_now_ns();
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(ncclGroupStart());
        TUTTI_ASSERT_OK(ncclCommSplit(self->comm, 0, 0, &child, NULL));
        TUTTI_ASSERT_EQ(tutti_barrier(NULL, NULL), ncclInvalidArgument);
        TUTTI_ASSERT_EQ(ncclGroupEnd(), ncclInvalidArgument);
    } else {
        ASSERT_REFUSED(ncclCommSplit(self->comm, 0, 0, &child, NULL), ncclInvalidUsage, "rank 0");
        ASSERT_WITHIN(started_ns, 1000);
    }
    tutti_test_barrier();
    use_up(ranks_split(self, keep_order), 0, 3);
}

TUTTI_TEST_RANKS(Split, SeveralOfOneParentInAGroup, EXACTLY(3), PROCESSES, HOST)
{
    for (int turn = 0; turn < 3; turn++) {
        ncclComm_t children[3];
        TUTTI_ASSERT_OK(ncclGroupStart());
        for (int i = 0; i < 3; i++)
            TUTTI_ASSERT_OK(ncclCommSplit(self->comm, 0, (self->rank + i) % 3, &children[i], NULL));
        TUTTI_ASSERT_OK(ncclGroupEnd());
        for (int i = 0; i < 3; i++) {
            int first = self->rank;
            TUTTI_ASSERT_OK(ncclBcast(&first, 1, ncclInt, 0, children[i], NULL));
            TUTTI_ASSERT_EQ(first, (3 - i) % 3);
            TUTTI_ASSERT_OK(ncclCommDestroy(children[i]));
        }
    }
}
