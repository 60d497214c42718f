/* check.h: small steps that many cases take. Each ends the case if it fails. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <tutti_test.h>

#include "kit/buffer.h"
#include "kit/stream.h"

/* Options that many cases share. */
#define SWEEP .layouts = TUTTI_TEST_ALL_LAYOUTS
#define SPARSE SWEEP, .sparse = true
#define HOST .kind = TUTTI_RANK_HOST
#define GPU .kind = TUTTI_RANK_GPU
#define QUIET .quiet = true
#define PATIENT .timeout_s = 24 * 3600 /* for a high level; TUTTI_TIMEOUT still ends a wait in vain */
#define EXACTLY(ranks) .min_ranks = (ranks), .max_ranks = (ranks)

#define ASSERT_KIT(call) TUTTI_ASSERT_MSG((call) == ncclSuccess, "%s failed: %s", #call, tutti_kit_error())

/* A call that must fail with `result`, and a message that has `word` in it as a whole word. */
#define ASSERT_REFUSED(call, result, word) (TUTTI_ASSERT_RESULT(call, result), ASSERT_MESSAGE_NAMES(word))
#define ASSERT_MESSAGE_NAMES(word)                                                                          \
    TUTTI_ASSERT_MSG(text_has_word(ncclGetLastError(NULL), word), "the message does not name %s: %s", word, \
                     ncclGetLastError(NULL))

#define FOR_EACH_RANK(each, self) \
    for (struct tutti_test_rank *each = (self); each < (self) + (self)->driven; each++)

static inline bool rank_is_gpu(const struct tutti_test_rank *rank)
{
    return rank->device >= 0;
}

static inline struct tutti_kit_stream rank_stream(const struct tutti_test_rank *rank)
{
    return (struct tutti_kit_stream){ rank->stream, rank_is_gpu(rank) };
}

/* Makes a GPU rank's device current. */
void rank_select(const struct tutti_test_rank *rank);
/* Device memory on a GPU rank, and malloc memory on a host rank. */
enum tutti_kit_memory rank_memory(const struct tutti_test_rank *rank);
/* A buffer of that memory, with a copy of `contents` in it. All ranks call this and the next together. */
struct tutti_kit_buffer rank_buffer_create(const struct tutti_test_rank *rank, const void *contents,
                                           size_t bytes);
/* Waits for the rank's stream, copies the buffer to `contents`, and frees it. */
void rank_buffer_collect(const struct tutti_test_rank *rank, struct tutti_kit_buffer *buffer, void *contents);

/* Made by rank 0, and the same on all. */
ncclUniqueId shared_id_create(const struct tutti_test_rank *self);
/* Waits until a call that answered ncclInProgress is done, and returns its result. */
ncclResult_t result_await(ncclResult_t result, ncclComm_t comm);

/* Zeroed memory, for free(). */
void *memory_allocate(size_t count, size_t element_bytes);
void sleep_us(unsigned microseconds);
/* Keeps a stream busy for long enough that work which fails to wait for it runs first. */
void stream_delay(struct tutti_kit_stream stream);
bool text_has_word(const char *text, const char *word);

#endif
