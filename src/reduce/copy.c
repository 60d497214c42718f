/* copy.c: the fold of one source that leaves its bytes alone. Built once for each CPU path. */
#include "reduce/loops.h"

enum { STRIP_BYTES = TUTTI_STRIP_VECTORS * TUTTI_VECTOR_BYTES };

/* Goes as tutti_fold_strips() does, and reads each strip once. */
static void copy_strips(const struct tutti_fold *fold, size_t offset, size_t end)
{
    const struct tutti_fold unaliased = *fold;
    const void *source = fold->sources[0];
    struct tutti_stretch at = { offset, TUTTI_STRIP_VECTORS, TUTTI_VECTOR_BYTES };
    for (size_t step = tutti_strip_step(offset, end, STRIP_BYTES); at.offset != end; at.offset += step) {
        tutti_vector strip[TUTTI_STRIP_VECTORS];
        tutti_stretch_load(at, source, strip);
        for (int d = 0; d < unaliased.dest_count; d++)
            if (unaliased.dests[d] != source)
                tutti_stretch_store(at, unaliased.dests[d], strip, d < unaliased.streamed_dests);
    }
}

/* Unlike memcpy(), which compilers expand to 16 bytes at a time. */
TUTTI_INLINE void copy_piece(char *to, const char *from, size_t bytes)
{
    size_t step = tutti_piece_bytes(bytes);
    TUTTI_UNROLLED
    for (size_t done = 0; done < bytes; done += step)
        tutti_vector_store(to + done, tutti_vector_load(from + done, step), step);
}

/* Copies `piece` to twice `piece` bytes from both ends. A lone piece is stored only once. */
TUTTI_INLINE void copy_ends(char *to, const char *from, size_t bytes, size_t piece)
{
    copy_piece(to, from, piece);
    if (bytes > piece)
        copy_piece(to + bytes - piece, from + bytes - piece, piece);
}

/* Copies less than a strip. */
TUTTI_INLINE void copy_short(char *to, const char *from, size_t bytes)
{
    if (TUTTI_LIKELY(bytes < 16)) {
        if (TUTTI_LIKELY(bytes >= 8))
            copy_ends(to, from, bytes, 8);
        else if (bytes >= 4)
            copy_ends(to, from, bytes, 4);
        else if (bytes >= 2)
            copy_ends(to, from, bytes, 2);
        else if (bytes == 1)
            *to = *from;
    } else if (bytes < 32) {
        copy_ends(to, from, bytes, 16);
    } else if (bytes < 64) {
        copy_ends(to, from, bytes, 32);
    } else if (bytes <= 128) {
        copy_ends(to, from, bytes, 64);
    } else {
        copy_ends(to, from, bytes, 128);
    }
}
_Static_assert(STRIP_BYTES <= 2 * 128, "copy_short() covers it");

/* Copies from `offset` to `end`, less than a strip. */
TUTTI_INLINE void copy_pieces(const struct tutti_fold *fold, size_t offset, size_t end)
{
    const char *source = fold->sources[0];
    void *const *dest = fold->dests, *const *dests_end = dest + fold->dest_count;
    do {
        if (TUTTI_LIKELY(*dest != source && end > offset))
            copy_short((char *)*dest + offset, source + offset, end - offset);
    } while (++dest < dests_end);
}

/* The string instruction takes whole lines without fetching what was in them. That repays its slow start
 * early where other cores hold those lines: a vector loop can then take several times as long. */
TUTTI_INLINE bool repays_string(size_t bytes, bool posts)
{
    return bytes >= (posts ? 512 : 2048);
}

/* ThreadSanitizer has to see the accesses. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
static bool copy_string(char *to, const char *from, size_t bytes)
{
    /* With the destination just further into a page than the source, Zen 3 takes up to 30 times as long. */
    if (((uintptr_t)to - (uintptr_t)from - 1) % (4 * TUTTI_KIB) < TUTTI_LINE_BYTES - 1)
        return false;
    size_t head = -(uintptr_t)to % TUTTI_LINE_BYTES;
    copy_short(to, from, head);
    to += head, from += head, bytes -= head;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    return true;
}
#else
static bool copy_string(char *to, const char *from, size_t bytes)
{
    (void)to, (void)from, (void)bytes;
    return false;
}
#endif

/* Returns false if strips would be faster. */
TUTTI_INLINE bool copy_through_cache(char *to, const char *from, size_t bytes, bool posts)
{
    if (to == from)
        return true;
    if (repays_string(bytes, posts))
        return copy_string(to, from, bytes);
    memcpy(to, from, bytes);
    return true;
}

static __attribute__((noinline)) void copy_long(const struct tutti_fold *fold)
{
    int left = fold->dest_count;
    while (left > fold->streamed_dests &&
           copy_through_cache(fold->dests[left - 1], fold->sources[0], fold->bytes,
                              fold->posts && left == fold->dest_count))
        left--;
    if (left > 1 || (left && fold->dests[0] != fold->sources[0])) {
        struct tutti_fold rest = *fold;
        rest.dest_count = left;
        tutti_fold_split(&rest, copy_strips, copy_pieces, STRIP_BYTES, 1);
    }
}

void TUTTI_PATH_COPY(const struct tutti_fold *fold)
{
    if (TUTTI_LIKELY(fold->bytes < STRIP_BYTES))
        copy_pieces(fold, 0, fold->bytes);
    else if (fold->dest_count == 1 && !fold->streamed_dests && !repays_string(fold->bytes, fold->posts))
        copy_through_cache(fold->dests[0], fold->sources[0], fold->bytes, fold->posts);
    else
        copy_long(fold);
}
