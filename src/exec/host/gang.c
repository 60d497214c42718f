#include "exec/host/gang.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/thread.h"
#include "base/yield.h"

/* What a piece reads and writes in all. It takes about as long as waking a thread. */
static const size_t PIECE_BYTES = 512 * TUTTI_KIB;
/* A call's folds follow each other closely. */
static const uint64_t AWAKE_NS = 300 * TUTTI_US_NS;

struct tutti_gang {
    struct tutti_packer packer;
    tutti_fold_fn kernel;
    size_t helper_count, most_helpers;
    atomic_size_t left_bytes; /* of the fold, that are not finished */

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t changed;
    const struct tutti_fold *fold;
    atomic_size_t undrawn_bytes;
    bool is_closing;
    pthread_t helpers[];
};

static size_t piece_bytes_of(const struct tutti_fold *fold)
{
    return tutti_round_up(PIECE_BYTES / (size_t)(fold->source_count + fold->dest_count), 4 * TUTTI_KIB);
}

static void fold_part(tutti_fold_fn kernel, struct tutti_fold fold, struct tutti_extent part)
{
    const void *sources[TUTTI_MAX_RANKS], *biases[TUTTI_MAX_RANKS];
    void *dests[TUTTI_MAX_RANKS];
    for (int i = 0; i < fold.source_count; i++)
        sources[i] = (const char *)fold.sources[i] + part.offset_bytes;
    for (int i = 0; i < fold.dest_count; i++) {
        dests[i] = (char *)fold.dests[i] + part.offset_bytes;
        biases[i] = fold.biases ? (const char *)fold.biases[i] + part.offset_bytes : NULL;
    }
    fold.sources = sources, fold.dests = dests, fold.biases = fold.biases ? biases : NULL;
    fold.bytes = part.bytes;
    kernel(&fold);
}

/* Holds the mutex, but for the folding. */
static void fold_pieces(struct tutti_gang *gang)
{
    while (gang->undrawn_bytes) {
        const struct tutti_fold *fold = gang->fold;
        struct tutti_extent piece = { fold->bytes - gang->undrawn_bytes,
                                      tutti_min(piece_bytes_of(fold), gang->undrawn_bytes) };
        gang->undrawn_bytes -= piece.bytes;
        pthread_mutex_unlock(&gang->mutex);
        fold_part(gang->kernel, *fold, piece);
        gang->left_bytes -= piece.bytes;
        pthread_mutex_lock(&gang->mutex);
    }
}

static void *help(void *argument)
{
    struct tutti_gang *gang = argument;
    for (bool is_closing = false; !is_closing;) {
        for (uint64_t end_ns = tutti_now_ns() + AWAKE_NS; !gang->undrawn_bytes && tutti_now_ns() < end_ns;)
            tutti_yield();
        pthread_mutex_lock(&gang->mutex);
        bool is_between_folds = !gang->left_bytes;
        while (is_between_folds && !gang->undrawn_bytes && !gang->is_closing)
            pthread_cond_wait(&gang->changed, &gang->mutex);
        fold_pieces(gang);
        is_closing = gang->is_closing;
        pthread_mutex_unlock(&gang->mutex);
    }
    return NULL;
}

static void share(const struct tutti_packer *packer, const struct tutti_fold *fold)
{
    struct tutti_gang *gang = (struct tutti_gang *)packer;
    if (fold->bytes < 2 * piece_bytes_of(fold)) {
        gang->kernel(fold);
        return;
    }
    while (gang->helper_count < gang->most_helpers) {
        if (tutti_thread_start(&gang->helpers[gang->helper_count], "tutti-gang", help, gang) == ncclSuccess)
            gang->helper_count++;
        else
            gang->most_helpers = gang->helper_count;
    }
    pthread_mutex_lock(&gang->mutex);
    gang->fold = fold;
    gang->undrawn_bytes = gang->left_bytes = fold->bytes;
    pthread_cond_broadcast(&gang->changed);
    fold_pieces(gang);
    pthread_mutex_unlock(&gang->mutex);
    while (gang->left_bytes)
        tutti_yield();
}

const struct tutti_packer *tutti_gang_hire(struct tutti_gang *gang, tutti_fold_fn kernel)
{
    gang->kernel = kernel;
    return &gang->packer;
}

struct tutti_gang *tutti_gang_create(size_t threads)
{
    struct tutti_gang *gang = malloc(sizeof *gang + threads * sizeof *gang->helpers);
    if (gang)
        *gang = (struct tutti_gang){ { share },
                                     .most_helpers = threads - 1,
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER };
    return gang;
}

void tutti_gang_destroy(struct tutti_gang *gang)
{
    if (!gang)
        return;
    pthread_mutex_lock(&gang->mutex);
    gang->is_closing = true;
    pthread_cond_broadcast(&gang->changed);
    pthread_mutex_unlock(&gang->mutex);
    for (size_t i = 0; i < gang->helper_count; i++)
        pthread_join(gang->helpers[i], NULL);
    free(gang);
}
