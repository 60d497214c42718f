/* A mixture-of-experts layer on tutti_device.h. Each token is put straight to the ranks that hold its two
 * experts, and their answers are put back. No rank knows beforehand how many tokens it will get.
 *
 *     cc experts.c -ltutti && tutti run -n 4 ./a.out           host ranks
 *     nvcc -x cu experts.c -ltutti && tutti run -n 4 ./a.out   GPU ranks
 *
 * The steps need no barrier. A rank sends its next tokens only once all its answers have come, so by then its
 * inboxes have been read; and its answers are overwritten only in reply to those tokens. */
#include <stdint.h>
#include <string.h>
#include <tutti_device.h>

#include "check.h"

/* ---- The only part that differs. A stage has parts, each for a thread block or for one turn of a loop ----
 */

#ifdef __CUDACC__
#include "check_cuda.h"

#define RANK_KIND TUTTI_RANK_GPU
#define MODEL static __host__ __device__
#define STAGE static __device__ ncclResult_t
#define EACH_LANE(i, count) for (int i = threadIdx.x; i < (count); i += blockDim.x)
#define COPY(to, from, bytes) check_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault))
#define RUN(stage, parts, layer) (run<stage><<<parts, 256>>>(layer), check_cuda(cudaGetLastError()))

/* A failure in a kernel fails the communicator. */
template <auto stage, typename Layer> __global__ void run(const __grid_constant__ Layer layer)
{
    stage(&layer, blockIdx.x);
}
#else
#define RANK_KIND TUTTI_RANK_HOST
#define MODEL static
#define STAGE static ncclResult_t
#define EACH_LANE(i, count) for (int i = 0; i < (count); i++)
#define COPY(to, from, bytes) memcpy(to, from, bytes)
#define RUN(stage, parts, layer)               \
    for (int part = 0; part < (parts); part++) \
    CHECK(stage(&(layer), part))
#endif

/* ---- The model: a seeded gate that favours the first experts, and experts that each mix a token differently
 * ---- */

enum { STEPS = 6, TOKENS = 96, WIDTH = 512, CHOICES = 2, EXPERTS_PER_RANK = 4, SEED = 2718 };

struct token {
    float values[WIDTH];
};

struct choice {
    int expert;
    float weight;
};

MODEL uint32_t draw(int rank, int step, int token)
{
    uint64_t bits = SEED + (((uint64_t)rank * STEPS + step) * TOKENS + token);
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15;
    return (uint32_t)(bits >> 32);
}

MODEL struct choice gate(int ranks, int rank, int step, int token, int nth)
{
    uint32_t bits = draw(rank, step, token);
    int experts = ranks * EXPERTS_PER_RANK, first = (int)((bits & 255) * (bits >> 8 & 255) * experts >> 16);
    float share = (float)(bits >> 24) / 512;
    struct choice choice = { nth ? (first + 1 + (int)(bits >> 16 & 255) % (experts - 1)) % experts : first,
                             nth ? share : 1 - share };
    return choice;
}

MODEL float expert_value(int expert, const struct token *token, int i)
{
    return 0.75F * token->values[i] - 0.25F * token->values[(i + 1 + expert) % WIDTH] + (float)(expert % 7);
}

/* ---- The layer ---- */

/* A rank has one for each sender, with room for the worst case. */
struct inbox {
    uint64_t count;
    uint64_t
        labels[TOKENS * CHOICES]; /* the expert in the high half, and the place of its answer in the low */
    struct token tokens[TOKENS * CHOICES];
};

struct layer {
    struct tutti_dev_comm comm; /* signal r counts rank r's dispatches, and the last all ranks' replies */
    ncclWindow_t inbox_window, answer_window;
    struct inbox *inboxes;
    struct token *answers;          /* by token, then by choice */
    struct token *tokens, *scratch; /* one of the latter for each sender */
    int step;
};

STAGE dispatch(const struct layer *layer, int peer)
{
    struct tutti_gin gin = tutti_gin_open(&layer->comm, 0, TUTTI_BLOCK);
    int rank = layer->comm.rank;
    size_t inbox = rank * sizeof(struct inbox), count = 0;
    for (int place = 0; place < TOKENS * CHOICES; place++) {
        int token = place / CHOICES,
            expert = gate(layer->comm.ranks, rank, layer->step, token, place % CHOICES).expert;
        if (expert / EXPERTS_PER_RANK != peer)
            continue;
        TUTTI_GIN_TRY(tutti_gin_put(gin, peer, layer->inbox_window,
                                    inbox + offsetof(struct inbox, tokens) + count * sizeof(struct token),
                                    &layer->tokens[token], sizeof(struct token), tutti_signal_none(),
                                    TUTTI_NO_COUNTER));
        TUTTI_GIN_TRY(tutti_gin_put_value(
            gin, peer, layer->inbox_window, inbox + offsetof(struct inbox, labels) + count * sizeof(uint64_t),
            (uint64_t)expert << 32 | place, sizeof(uint64_t), tutti_signal_none()));
        count++;
    }
    /* This signal vouches for all the puts above. */
    TUTTI_GIN_TRY(tutti_gin_put_value(gin, peer, layer->inbox_window, inbox + offsetof(struct inbox, count),
                                      count, sizeof(uint64_t), tutti_signal_add(gin, rank, 1)));
    return tutti_gin_flush(gin);
}

STAGE serve(const struct layer *layer, int sender)
{
    struct tutti_gin gin = tutti_gin_open(&layer->comm, 0, TUTTI_BLOCK);
    const struct inbox *inbox = &layer->inboxes[sender];
    struct token *answer = &layer->scratch[sender];
    TUTTI_GIN_TRY(tutti_gin_signal_wait(gin, sender, layer->step + 1));
    for (uint64_t i = 0; i < inbox->count; i++) {
        EACH_LANE (lane, WIDTH)
            answer->values[lane] = expert_value((int)(inbox->labels[i] >> 32), &inbox->tokens[i], lane);
        TUTTI_GIN_TRY(tutti_gin_put(gin, sender, layer->answer_window,
                                    (uint32_t)inbox->labels[i] * sizeof *answer, answer, sizeof *answer,
                                    tutti_signal_none(), TUTTI_NO_COUNTER));
        TUTTI_GIN_TRY(tutti_gin_flush(gin)); /* before the scratch token is used again */
    }
    return tutti_gin_signal(gin, sender, tutti_signal_add(gin, layer->comm.ranks, 1));
}

STAGE combine(const struct layer *layer, int token)
{
    struct tutti_gin gin = tutti_gin_open(&layer->comm, 0, TUTTI_BLOCK);
    int ranks = layer->comm.ranks;
    TUTTI_GIN_TRY(tutti_gin_signal_wait(gin, ranks, (uint64_t)(layer->step + 1) * ranks));
    EACH_LANE (lane, WIDTH) {
        float sum = 0;
        for (int nth = 0; nth < CHOICES; nth++)
            sum += gate(ranks, layer->comm.rank, layer->step, token, nth).weight *
                   layer->answers[token * CHOICES + nth].values[lane];
        layer->tokens[token].values[lane] = sum;
    }
    return ncclSuccess;
}

/* ---- The check: the same steps with every expert at hand ---- */

static struct token first_token(int rank, int token)
{
    struct token first;
    for (int i = 0; i < WIDTH; i++)
        first.values[i] = (float)((draw(rank, 0, token) >> i % 24 & 255) + i) / 64;
    return first;
}

static int is_right(const struct token *result, int ranks, int rank, int token)
{
    struct token now = first_token(rank, token);
    for (int step = 0; step < STEPS; step++) {
        struct token next = { { 0 } };
        for (int nth = 0; nth < CHOICES; nth++) {
            struct choice choice = gate(ranks, rank, step, token, nth);
            for (int i = 0; i < WIDTH; i++)
                next.values[i] += choice.weight * expert_value(choice.expert, &now, i);
        }
        now = next;
    }
    int close = 0; /* a GPU fuses multiplies and adds */
    for (int i = 0; i < WIDTH; i++)
        close += result->values[i] - now.values[i] < 1e-4F && now.values[i] - result->values[i] < 1e-4F;
    return close == WIDTH;
}

/* ---- The program ---- */

static void *allocate(size_t bytes)
{
    void *memory;
    CHECK(ncclMemAlloc(&memory, bytes));
    return memory;
}

static void open_layer(struct layer *layer, ncclComm_t comm, int ranks)
{
    size_t inbox_bytes = ranks * sizeof(struct inbox), answer_bytes = sizeof(struct token) * TOKENS * CHOICES;
    struct tutti_dev_needs needs = { .contexts = 1, .signals = ranks + 1 };
    layer->inboxes = (struct inbox *)allocate(inbox_bytes);
    layer->answers = (struct token *)allocate(answer_bytes);
    layer->tokens = (struct token *)allocate(TOKENS * sizeof(struct token));
    layer->scratch = (struct token *)allocate(ranks * sizeof(struct token));
    CHECK(ncclCommWindowRegister(comm, layer->inboxes, inbox_bytes, &layer->inbox_window,
                                 NCCL_WIN_COLL_SYMMETRIC));
    CHECK(ncclCommWindowRegister(comm, layer->answers, answer_bytes, &layer->answer_window,
                                 NCCL_WIN_COLL_SYMMETRIC));
    CHECK(tutti_dev_comm_create(comm, &needs, &layer->comm));
}

/* Every peer is done with this rank's windows: its last reply has come. */
static void close_layer(struct layer *layer, ncclComm_t comm)
{
    CHECK(tutti_dev_comm_destroy(&layer->comm));
    CHECK(ncclCommWindowDeregister(comm, layer->inbox_window));
    CHECK(ncclCommWindowDeregister(comm, layer->answer_window));
    CHECK(ncclMemFree(layer->inboxes));
    CHECK(ncclMemFree(layer->answers));
    CHECK(ncclMemFree(layer->tokens));
    CHECK(ncclMemFree(layer->scratch));
}

int main(void)
{
    static struct token tokens[TOKENS];
    struct layer layer;
    ncclComm_t comm;
    int rank, ranks;
    CHECK(tutti_rank_kind_set(RANK_KIND)); /* a GPU rank is on the current device */
    CHECK(tutti_comm_from_env(&comm));
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
    open_layer(&layer, comm, ranks);

    for (int token = 0; token < TOKENS; token++)
        tokens[token] = first_token(rank, token);
    COPY(layer.tokens, tokens, sizeof tokens);
    for (layer.step = 0; layer.step < STEPS; layer.step++) {
        RUN(dispatch, ranks, layer);
        RUN(serve, ranks, layer);
        RUN(combine, TOKENS, layer);
    }
    COPY(tokens, layer.tokens, sizeof tokens);
    ncclResult_t state;
    CHECK(ncclCommGetAsyncError(comm, &state));
    CHECK(state);

    int right = 0, served = 0;
    for (int token = 0; token < TOKENS; token++)
        right += is_right(&tokens[token], ranks, rank, token);
    for (int sender = 0; sender < ranks; sender++) {
        uint64_t count;
        COPY(&count, &layer.inboxes[sender].count, sizeof count);
        served += (int)count;
    }
    printf("rank %d: %d of %d tokens are right; it served %d in the last step\n", rank, right, TOKENS,
           served);

    close_layer(&layer, comm);
    CHECK(ncclCommDestroy(comm));
    return right == TOKENS ? EXIT_SUCCESS : EXIT_FAILURE;
}
