/* bcast: every root on many communicators, while each rank lays the values out in its own way. */
#include <stdlib.h>
#include <string.h>

#include "buffers.h"
#include "layout.h"
#include "numbers.h"
#include "programs.h"
#include "report.h"

/* A case tries about this many elements in all, within the limits of -testsizes. */
enum { ELEMENTS_PER_CASE = 64000 };

/* The whole of a buffer, gaps included. The caller frees it. */
static char *image_create(const struct element *element, const struct layout *layout, bool is_poison)
{
    char *image = calloc_or_die(layout->span_bytes, 1);
    memset(image, buffers_filler(), layout->span_bytes);
    int64_t next = 0;
    for (int i = 0; i < layout->elements; i++)
        element_store(element, image + layout->offsets[i], &next, is_poison);
    return image;
}

static void check_image(const char *due, size_t bytes)
{
    const char *found = buffer_fetch(RECEIVE);
    if (memcmp(found, due, bytes) == 0)
        return;
    for (size_t i = 0; i < bytes; i++)
        if (found[i] != due[i])
            report_error("byte %zu is 0x%02hhx, not 0x%02hhx; gaps hold 0x%02hhx", i, found[i], due[i],
                         buffers_filler());
}

static void try_layout(const struct communicators *all, const struct element *element,
                       const struct layout *layout, unsigned seed)
{
    char *values = image_create(element, layout, false), *poison = image_create(element, layout, true);
    for (const struct communicator *comm = all->list; comm < all->list + all->count; comm++)
        for (int root = 0; root < comm->ranks; root++) {
            report_case("MPI_Bcast of %d %s (seed %u: %s) from root %d on %s", layout->elements,
                        element->name, seed, layout->description, root, comm->name);
            memcpy(buffer_begin(RECEIVE, layout->span_bytes), comm->rank == root ? values : poison,
                   layout->span_bytes);
            uintptr_t origin = (uintptr_t)buffer_publish(RECEIVE) + (uintptr_t)layout->origin;
            MPI_Bcast((void *)origin, layout->count, layout->type, root, comm->handle);
            check_image(values, layout->span_bytes);
        }
    free(values);
    free(poison);
}

/* All ranks pass the same seed. */
static void use_random_memory(unsigned seed)
{
    enum memory_kind even_kind, odd_kind;
    do {
        even_kind = (enum memory_kind)number_draw(&seed, MEMORY_KINDS);
        odd_kind = (enum memory_kind)number_draw(&seed, MEMORY_KINDS);
    } while (even_kind != MEMORY_DEVICE && odd_kind != MEMORY_DEVICE);
    buffers_use(even_kind, odd_kind);
}

static int layouts_for(const struct options *options, int count)
{
    int layouts = ELEMENTS_PER_CASE / (count ? count : 1) + 1;
    return layouts < options->least_layouts  ? options->least_layouts
           : layouts > options->most_layouts ? options->most_layouts
                                             : layouts;
}

static void run_case(const struct options *options, const struct communicators *all,
                     const struct element *element, int count, unsigned case_seed)
{
    if (options->plan == PLAN_RANDOM)
        use_random_memory(case_seed);
    unsigned seed = case_seed + (unsigned)all->list[0].rank, random = seed;
    for (int left = layouts_for(options, count); left > 0; left--) {
        struct layout layout = layout_draw(element, count, &random);
        try_layout(all, element, &layout, seed);
        layout_free(&layout);
    }
}

void bcast_run(const struct options *options, const struct communicators *all)
{
    unsigned seed = (unsigned)options->seed;
    for (int element = 0; element < options->element_count; element++)
        for (int count = 0; count < options->count_count; count++)
            for (int turn = 0; turn < options->repeat; turn++)
                run_case(options, all, &options->elements[element], options->counts[count], ++seed);
}
