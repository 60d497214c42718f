/* play.h: what an actor does. It compiles as C and as CUDA. */
#ifndef TUTTI_TESTS_SHMEM_PLAY_H
#define TUTTI_TESTS_SHMEM_PLAY_H

#include "job.h"

#ifdef __CUDACC__
#define ACT static __device__
#else
#define ACT static
#endif

#define IN_SCOPE(name, ...)                                          \
    (job->scope == TUTTI_BLOCK  ? shmemx_##name##_block(__VA_ARGS__) \
     : job->scope == TUTTI_WARP ? shmemx_##name##_warp(__VA_ARGS__)  \
                                : shmem_##name(__VA_ARGS__))

struct actor {
    const struct job *job;
    unsigned char *source, *dest;
    uint64_t *word;
    shmem_team_t team;
};

ACT void expect(struct actor self, bool holds)
{
    if (!holds)
        shmem_uint64_atomic_inc(self.job->errors, shmem_my_pe());
}

/* ---- From PE 0 to PE 1 ---- */

ACT void transfer_once(struct actor self)
{
    const struct job *job = self.job;
    unsigned char *there;
    switch (job->operation) {
    case GET:
        IN_SCOPE(ctx_getmem, job->ctx, self.dest, self.source, job->bytes, 1);
        break;
    case GET_NBI:
        IN_SCOPE(ctx_getmem_nbi, job->ctx, self.dest, self.source, job->bytes, 1);
        break;
    case G:
        *self.dest = shmem_ctx_uchar_g(job->ctx, self.source, 1);
        break;
    case PUT:
        IN_SCOPE(ctx_putmem, job->ctx, self.dest, self.source, job->bytes, 1);
        break;
    case PUT_NBI:
        IN_SCOPE(ctx_putmem_nbi, job->ctx, self.dest, self.source, job->bytes, 1);
        break;
    case P:
        shmem_ctx_uchar_p(job->ctx, self.dest, *self.source, 1);
        break;
    case POINTER:
        if ((there = (unsigned char *)shmem_ptr(self.dest, 1)))
            *there = *self.source;
        break;
    case PUT_SIGNAL:
        IN_SCOPE(putmem_signal, self.dest, self.source, job->bytes, self.word, 1, SHMEM_SIGNAL_ADD, 1);
        break;
    default:
        IN_SCOPE(putmem_signal_nbi, self.dest, self.source, job->bytes, self.word, 1, SHMEM_SIGNAL_ADD, 1);
    }
}

/* No byte of the data is 0. */
ACT void transfer(struct actor self)
{
    const struct job *job = self.job;
    uint64_t last = FIRST_WORD + (uint64_t)job->loops;
    for (int loop = 0; loop < job->loops && shmem_my_pe() == 0; loop++)
        transfer_once(self);
    IN_SCOPE(ctx_quiet, job->ctx);
    if (shmem_my_pe() == 1 && job->operation >= PUT_SIGNAL) {
        IN_SCOPE(signal_wait_until, self.word, SHMEM_CMP_GT, FIRST_WORD);
        expect(self, !job->checks || self.dest[job->bytes - 1] != 0);
        expect(self, IN_SCOPE(signal_wait_until, self.word, SHMEM_CMP_GE, last) == last);
    }
}

/* Changes `model` as the word should change. Gives what was fetched or, if nothing was, the model's old
 * value. */
ACT uint64_t change(enum operation operation, uint64_t *word, uint64_t value, uint64_t *model)
{
    uint64_t old = *model;
#define BOTH_FORMS(NAME, name, result, ...)        \
    case NAME:                                     \
        shmem_uint64_atomic##name(__VA_ARGS__, 1); \
        return *model = result, old;               \
    case FETCH_##NAME:                             \
        return *model = result, shmem_uint64_atomic_fetch##name(__VA_ARGS__, 1)
    switch (operation) {
        BOTH_FORMS(ADD, _add, old + value, word, value);
        BOTH_FORMS(INC, _inc, old + 1, word);
        BOTH_FORMS(AND, _and, old & ~(UINT64_C(16) << value % 8), word, ~(UINT64_C(16) << value % 8));
        BOTH_FORMS(OR, _or, old | value, word, value);
        BOTH_FORMS(XOR, _xor, old ^ value, word, value);
    case SET:
        shmem_uint64_atomic_set(word, value, 1);
        return *model = value, old;
    case SWAP:
        return *model = value, shmem_uint64_atomic_swap(word, value, 1);
    case COMPARE_SWAP: /* every other one must fail */
        return *model = value % 2 ? value : old,
               shmem_uint64_atomic_compare_swap(word, old + 1 - value % 2, value, 1);
    default:
        return shmem_uint64_atomic_fetch(word, 1);
    }
#undef BOTH_FORMS
}

ACT void change_all(struct actor self)
{
    uint64_t model = FIRST_WORD;
    for (int loop = 1; loop <= self.job->loops; loop++) {
        uint64_t old = model;
        expect(self, change(self.job->operation, self.word, (uint64_t)loop, &model) == old);
    }
    shmem_quiet();
    expect(self, shmem_uint64_atomic_fetch(self.word, 1) == model);
}

/* ---- All PEs ---- */

/* The next PE must find the count that was put before the barrier, or the one after. */
ACT void meet(struct actor self, uint64_t count)
{
    const struct job *job = self.job;
    if (job->checks)
        IN_SCOPE(putmem_signal, self.dest, self.source, 0, self.word, count, SHMEM_SIGNAL_SET,
                 (shmem_my_pe() + 1) % shmem_n_pes());
    if (job->operation == TEAM_BARRIER || (job->checks && job->operation != BARRIER_ALL))
        IN_SCOPE(quiet, );
    if (job->operation == BARRIER_ALL)
        IN_SCOPE(barrier_all, );
    else if (job->operation == SYNC_ALL)
        IN_SCOPE(sync_all, );
    else
        IN_SCOPE(team_sync, self.team);
    expect(self, !job->checks || IN_SCOPE(signal_fetch, self.word) - count <= 1);
}

ACT void act_once(struct actor self, uint64_t loop)
{
    const struct job *job = self.job;
    int own = shmem_my_pe(), pes = shmem_n_pes();
    switch (job->operation) {
    case ALLTOALL:
        IN_SCOPE(float_alltoall, self.team, (float *)self.dest, (float *)self.source,
                 job->bytes / sizeof(float));
        break;
    case FCOLLECT:
        IN_SCOPE(fcollectmem, self.team, self.dest, self.source, job->bytes);
        break;
    case BROADCAST:
        IN_SCOPE(broadcastmem, self.team, self.dest, self.source, job->bytes, pes - 1);
        break;
    case REDUCE:
        IN_SCOPE(uchar_sum_reduce, self.team, self.dest, self.source, job->bytes);
        break;
    case PING_PONG:
        if (own == 1)
            shmem_uint64_wait_until(self.word, SHMEM_CMP_EQ, loop);
        shmem_uint64_p(self.word, loop, 1 - own);
        if (own == 0)
            shmem_uint64_wait_until(self.word, SHMEM_CMP_EQ, loop);
        break;
    case PING_ALL:
        for (int pe = 0; pe < pes; pe++)
            shmem_uint64_atomic_inc(self.word, pe);
        shmem_uint64_wait_until(self.word, SHMEM_CMP_GE, FIRST_WORD + loop * (uint64_t)pes);
        break;
    case SIGNAL_FETCH:
        expect(self, IN_SCOPE(signal_fetch, self.word) == FIRST_WORD);
        break;
    case INIT:
        expect(self,
               own >= 0 && own < pes && shmem_team_translate_pe(self.team, own, SHMEM_TEAM_WORLD) == own);
        break;
    default:
        meet(self, loop);
    }
}

ACT void play(const struct job *job, int group, int number)
{
    size_t index = (size_t)group * (size_t)job->actors_in_group + (size_t)number;
    struct actor self = { job, job->source + index * job->share_bytes, job->dest + index * job->share_bytes,
                          job->words + index, job->teams[group] };
    if (is_transfer(job->operation))
        transfer(self);
    else if (job->operation < FETCH)
        for (int loop = 1; loop <= job->loops; loop++)
            act_once(self, (uint64_t)loop);
    else if (shmem_my_pe() == 0)
        change_all(self);
}

#endif
