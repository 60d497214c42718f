/* Runs the tours between machines in step, on one thread.
 *
 * Elements are hashes, and merging them neither commutes nor associates, so a wrong source or tree shows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kit/data.h"
#include "plan/tour.h"
#include "support/check.h"

typedef uint32_t element;

struct world {
    struct tutti_machines machines;
    int *listed;
    struct tutti_tour tour;
    size_t chunk_length, length;
    element *vectors;
    struct tutti_hop *hops;
    size_t *sent_lengths; /* by machine */
};

static element merged(element left, element right)
{
    return (element)tutti_hash_chain(tutti_hash_chain(1, left), right);
}

static element input_of(int machine, size_t index)
{
    return (element)tutti_hash_chain(tutti_hash_chain(2, (uint64_t)machine), index);
}

static element *vector_of(const struct world *world, int machine)
{
    return world->vectors + (size_t)machine * world->length;
}

/* The documented tree, over machines in the order of their lowest ranks. */
static element tree_total(const int *numbers, int count, size_t index) /* NOLINT(misc-no-recursion) */
{
    int half = (count + 1) / 2;
    return count == 1
               ? input_of(*numbers, index)
               : merged(tree_total(numbers, half, index), tree_total(numbers + half, count - half, index));
}

static const struct tutti_message *counterpart_of(const struct world *world, int machine,
                                                  const struct tutti_message *message)
{
    const struct tutti_hop *hop = &world->hops[message->machine];
    const struct tutti_message *found = NULL;
    for (const struct tutti_message *other = hop->messages; other < hop->messages + hop->count; other++) {
        if (other->machine == machine && other->sends != message->sends) {
            TUTTI_ASSERT_MSG(!found, "two messages between machines %d and %d", machine, message->machine);
            found = other;
        }
    }
    TUTTI_ASSERT_MSG(found, "machine %d waits for machine %d in vain", machine, message->machine);
    TUTTI_ASSERT_EQ(found->run.end - found->run.first, message->run.end - message->run.first);
    return found;
}

/* All messages are read before any is stored. */
static void hop_run(struct world *world, int index, element *arrived)
{
    int count = world->machines.count;
    for (int machine = 0; machine < count; machine++)
        world->hops[machine] = tutti_tour_hop(&world->tour, world->chunk_length, machine, index);
    for (int stores = 0; stores < 2; stores++) {
        element *next = arrived;
        for (int machine = 0; machine < count; machine++) {
            const struct tutti_hop *hop = &world->hops[machine];
            for (const struct tutti_message *message = hop->messages; message < hop->messages + hop->count;
                 message++) {
                struct tutti_run from = counterpart_of(world, machine, message)->run;
                size_t length = from.end - from.first;
                world->sent_lengths[machine] += message->sends && stores ? length : 0;
                if (message->sends || !world->vectors)
                    continue;
                element *to = vector_of(world, machine) + message->run.first;
                if (!stores)
                    memcpy(next, vector_of(world, message->machine) + from.first, length * sizeof *next);
                for (size_t i = 0; i < length && stores; i++)
                    to[i] = !hop->merges      ? next[i]
                            : hop->holds_left ? merged(to[i], next[i])
                                              : merged(next[i], to[i]);
                next += length;
            }
        }
    }
}

static void results_check(const struct world *world)
{
    const struct tutti_tour *tour = &world->tour;
    int count = world->machines.count, *numbers = memory_allocate((size_t)count, sizeof *numbers);
    for (int rank = 0; rank < world->machines.ranks; rank++)
        numbers[world->listed[rank]] = world->machines.of_rank[rank];
    for (int owner = 0; owner < count; owner++) {
        struct tutti_run segment = tutti_tour_segment(tour, world->chunk_length, owner);
        int source = tour->shape.sources == TUTTI_SIDE_ROOT ? tour->root : owner;
        int dest = tour->shape.dests == TUTTI_SIDE_ROOT ? tour->root : owner;
        bool to_all = tour->shape.dests == TUTTI_SIDE_ALL;
        for (size_t i = segment.first; i < segment.end; i++) {
            element expected =
                tutti_shape_reduces(tour->shape) ? tree_total(numbers, count, i) : input_of(source, i);
            for (int machine = to_all ? 0 : dest; machine < (to_all ? count : dest + 1); machine++)
                TUTTI_ASSERT_MSG(vector_of(world, machine)[i] == expected, "machine %d is wrong at %zu",
                                 machine, i);
        }
    }
    free(numbers);
}

/* No allreduce can send less in all, and no machine sends much more than its share of that. */
static void traffic_check(const struct world *world)
{
    const struct tutti_tour *tour = &world->tour;
    if (tour->legs[0] != TUTTI_LEG_HALVE || tutti_shape_has_root(tour->shape) || tour->has_blocks)
        return;
    size_t total = 0;
    for (int machine = 0; machine < world->machines.count; machine++) {
        TUTTI_ASSERT(10 * world->sent_lengths[machine] <= 23 * world->length + 10 * (size_t)tour->levels);
        total += world->sent_lengths[machine];
    }
    TUTTI_ASSERT_EQ(total, 2 * ((size_t)world->machines.count - 1) * world->length);
}

/* `call` chooses the legs, which then carry chunks of `chunk_length`. An all-to-all is only checked for fit.
 */
static void tour_simulate(struct world world, struct tutti_signature call, size_t chunk_length)
{
    size_t count = (size_t)world.machines.count;
    tutti_test_note("%s on %zu machines", tutti_signature_describe(call).text, count);
    world.tour = tutti_tour_plan(&world.machines, call);
    size_t blocks = (size_t)tutti_send_blocks(world.tour.shape, world.machines.ranks, call.root, call.root);
    size_t unit_bytes = tutti_shape_reduces(world.tour.shape) ? tutti_type_bytes(call.type) : 1;
    TUTTI_ASSERT(blocks * world.tour.chunk_length * unit_bytes <= tutti_tour_input_bytes(&world.machines));
    TUTTI_ASSERT(world.tour.vector_bytes <= tutti_tour_vector_bytes(&world.machines));
    world.chunk_length = chunk_length;
    world.length = chunk_length * (world.tour.has_blocks ? (size_t)world.machines.ranks : 1);
    bool has_values = call.kind != TUTTI_ALL_TO_ALL;
    world.vectors = has_values ? memory_allocate(2 * count * world.length, sizeof(element)) : NULL;
    world.hops = memory_allocate(count, sizeof *world.hops);
    world.sent_lengths = memory_allocate(count, sizeof *world.sent_lengths);
    for (size_t machine = 0; machine < count && has_values; machine++)
        for (size_t i = 0; i < world.length; i++)
            vector_of(&world, (int)machine)[i] = input_of((int)machine, i);

    for (int index = 0; index < tutti_tour_hop_count(&world.tour) + world.tour.levels; index++)
        hop_run(&world, index, has_values ? vector_of(&world, (int)count) : NULL);
    if (has_values)
        results_check(&world);
    traffic_check(&world);
    free(world.vectors);
    free(world.hops);
    free(world.sent_lengths);
}

/* The first ranks take a machine each, and the rest are dealt at random. */
static struct world world_create(int machines, int ranks, uint64_t seed)
{
    struct world world = { .listed = memory_allocate((size_t)ranks, sizeof(int)) };
    for (int rank = 0; rank < ranks; rank++)
        world.listed[rank] =
            rank < machines ? rank : (int)(tutti_kit_random(seed, (uint64_t)rank) % (uint64_t)machines);
    TUTTI_ASSERT(tutti_machines_init(&world.machines, world.listed, ranks));
    TUTTI_ASSERT_EQ(world.machines.count, machines);
    return world;
}

static void world_destroy(struct world world)
{
    tutti_machines_free(&world.machines);
    free(world.listed);
}

static void kinds_simulate(int machines, int ranks, bool with_blocks)
{
    uint64_t seed = tutti_kit_random(tutti_test_seed(), (uint64_t)ranks);
    struct world world = world_create(machines, ranks, seed);
    for (enum tutti_kind kind = 0; kind <= TUTTI_ALL_TO_ALL; kind++) {
        struct tutti_shape shape = tutti_shape_of(kind);
        bool has_blocks = shape.sources == TUTTI_SIDE_EACH || shape.dests == TUTTI_SIDE_EACH;
        int root = tutti_shape_has_root(shape) ? (int)(tutti_kit_random(seed, kind) % (uint64_t)ranks) : 0;
        for (size_t count = 1; count <= TUTTI_MIB && (with_blocks || !has_blocks); count *= TUTTI_MIB)
            tour_simulate(world, (struct tutti_signature){ count, root, (uint8_t)kind, ncclFloat32, 0 },
                          has_blocks ? 1 + (machines < 100 ? seed % 3 : 0) : 1 + seed % 200);
    }
    world_destroy(world);
}

TUTTI_TEST(Tours, OfEveryCountUpTo40)
{
    for (int machines = 2; machines <= 40; machines++) {
        kinds_simulate(machines, machines, true);
        kinds_simulate(machines, 3 * machines + 1, true);
    }
}

TUTTI_TEST(Tours, Of16384Ranks)
{
    kinds_simulate(257, 16384, true);
    kinds_simulate(2048, 16384, false);
    kinds_simulate(16383, 16384, false);
}

/* A short call costs a latency for each level, and a long one approaches twice its bytes. */
TUTTI_TEST(Tours, Predictions)
{
    const struct tutti_link_model link = { 2, 25e3 };
    printf("Predicted, not measured: allreduce in us, on links of %g us and %g GB/s\n", link.latency_us,
           link.bytes_per_us / 1e3);
    for (int machines = 2, levels = 1; machines <= 2048; machines *= 4, levels += 2) {
        struct world world = world_create(machines, 8 * machines, 1);
        struct tutti_signature call = { 2, .kind = TUTTI_ALL_REDUCE, .type = ncclFloat32 };
        double short_us = tutti_tour_predict_us(&world.machines, call, link);
        call.count = 256 * TUTTI_MIB;
        double long_us = tutti_tour_predict_us(&world.machines, call, link);
        double least_us = 2.0 * (machines - 1) / machines * 1024 * TUTTI_MIB / link.bytes_per_us;
        printf("%6d ranks on %4d machines: %5.1f for 8 B, %6.0f for 1 GiB\n", 8 * machines, machines,
               short_us, long_us);
        TUTTI_ASSERT(short_us >= levels * link.latency_us && short_us < 1.01 * levels * link.latency_us);
        TUTTI_ASSERT(long_us >= least_us && long_us < 1.01 * least_us);
        world_destroy(world);
    }
}
