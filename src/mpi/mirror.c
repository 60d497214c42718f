#include "mpi/mirror.h"

#include <string.h>

#include "exec/cuda/guest.h"

/* Addresses from the first byte of some values to past the last. */
struct span {
    uintptr_t start, end;
};

static struct span span_of(const struct tutti_mpi_view *view, struct tutti_mpi_run run)
{
    /* An extent may be negative. */
    uintptr_t first = (uintptr_t)tutti_mpi_view_address(view, run.first),
              last = (uintptr_t)tutti_mpi_view_address(view, run.first + run.count - 1);
    bool is_rising = view->type.extent >= 0;
    return (struct span){ (is_rising ? first : last) + (uintptr_t)view->type.layout->lower,
                          (is_rising ? last : first) + (uintptr_t)view->type.layout->upper };
}

static char *at(uintptr_t address)
{
    return (char *)address;
}

int tutti_mpi_view_device(const struct tutti_mpi_view *view)
{
    return view->bytes ? tutti_guest_device_of(at(span_of(view, view->hull).start)) : -1;
}

static ncclResult_t copy_span(const struct tutti_mpi_mirror *mirror, struct span span, uintptr_t shift,
                              cudaStream_t stream)
{
    return span.end > span.start
               ? tutti_guest_copy(mirror->device, shift != mirror->shift, at(span.start + shift),
                                  at(span.start), span.end - span.start, stream)
               : ncclSuccess;
}

/* Blocks that follow each other take one copy. */
static ncclResult_t copy_blocks(const struct tutti_mpi_mirror *mirror, const struct tutti_mpi_view *view,
                                uintptr_t shift, cudaStream_t stream)
{
    struct span joined = { 0, 0 };
    for (int index = 0; index < tutti_mpi_view_runs(view); index++) {
        struct tutti_mpi_run run = tutti_mpi_view_run(view, index);
        if (run.count == 0)
            continue;
        struct span span = span_of(view, run);
        if (span.start != joined.end) {
            TUTTI_TRY(copy_span(mirror, joined, shift, stream));
            joined.start = span.start;
        }
        joined.end = span.end;
    }
    TUTTI_TRY(copy_span(mirror, joined, shift, stream));
    return tutti_guest_settle(mirror->device, stream);
}

ncclResult_t tutti_mpi_mirror_open(struct tutti_mpi_mirror *mirror, int device,
                                   const struct tutti_mpi_view *input, const struct tutti_mpi_view *output,
                                   cudaStream_t stream)
{
    struct span span = input->bytes ? span_of(input, input->hull) : span_of(output, output->hull);
    if (input->bytes && output->bytes) {
        struct span other = span_of(output, output->hull);
        span = (struct span){ tutti_min(span.start, other.start), tutti_max(span.end, other.end) };
    }
    span.start = tutti_round_down(span.start, TUTTI_LINE_BYTES); /* values stay as aligned as they were */
    TUTTI_TRY(tutti_guest_pinned_take(device, span.end - span.start, &mirror->pinned));
    mirror->device = device;
    mirror->shift = (uintptr_t)mirror->pinned - span.start;
    return input->bytes ? copy_blocks(mirror, input, mirror->shift, stream) : ncclSuccess;
}

/* Unpacking ones over zeros shows which bytes the type has. */
static ncclResult_t blend(const struct tutti_mpi_mirror *mirror, const struct tutti_mpi_view *output,
                          struct span span, char *mask)
{
    struct tutti_mpi_side side = *output->side;
    struct tutti_mpi_view ones = *output;
    side.buffer = at((uintptr_t)side.buffer - span.start + (uintptr_t)mask);
    ones.side = &side;
    TUTTI_TRY(tutti_mpi_view_allocate(&ones));
    memset(ones.data, 1, ones.bytes);
    memset(mask, 0, span.end - span.start);
    tutti_mpi_view_convert(&ones, false);
    tutti_mpi_view_close(&ones);
    TUTTI_TRY(tutti_guest_blend(mirror->device, at(span.start - mirror->shift), at(span.start), mask,
                                span.end - span.start));
    return tutti_guest_settle(mirror->device, NULL);
}

ncclResult_t tutti_mpi_mirror_store(const struct tutti_mpi_mirror *mirror,
                                    const struct tutti_mpi_view *output)
{
    if (output->bytes == 0)
        return ncclSuccess;
    if (output->type.is_plain)
        return copy_blocks(mirror, output, -mirror->shift, NULL);
    char *mask;
    struct span span = span_of(output, output->hull);
    TUTTI_TRY(tutti_guest_pinned_take(mirror->device, span.end - span.start, &mask));
    ncclResult_t result = blend(mirror, output, span, mask);
    tutti_guest_pinned_give(mirror->device, mask);
    return result;
}

void tutti_mpi_mirror_close(struct tutti_mpi_mirror *mirror)
{
    if (mirror->pinned)
        tutti_guest_pinned_give(mirror->device, mirror->pinned);
    mirror->pinned = NULL;
}
