/* allred: MPI_Allreduce with every predefined operator, on every C type that it takes. Operands start again
 * from zero before a result would overflow or round, so any order of folding must give the same one. */
#include <stdlib.h>
#include <string.h>

#include "buffers.h"
#include "programs.h"
#include "report.h"

struct trial {
    const struct type *type;
    int ranks;
    int exact_bits;         /* the type's, but within an int64_t */
    int64_t most;           /* 2^exact_bits - 1 */
    int64_t largest_factor; /* whose power of `ranks` is at most that */
};

/* ---- Operands: element `i` of `rank` ---- */

static struct value term(const struct trial *trial, int rank, int i)
{
    return (struct value){ i % (trial->most / trial->ranks + 1), rank };
}

/* An imaginary part adds to the modulus, so complex factors stop one sooner. */
static struct value factor(const struct trial *trial, int rank, int i)
{
    if (trial->type->group == GROUP_COMPLEX)
        return (struct value){ i % trial->largest_factor, rank % 2 };
    return (struct value){ i % (trial->largest_factor + 1), 0 };
}

static struct value rising(const struct trial *trial, int rank, int i)
{
    return (struct value){ ((int64_t)i + rank) & trial->most, 0 };
}

/* Shows a signed type that is taken for an unsigned one. */
static struct value either_sign(const struct trial *trial, int rank, int i)
{
    struct value value = rising(trial, rank, i);
    if (trial->type->is_signed && value.first % 2)
        value.first = -value.first;
    return value;
}

/* True on no rank, all, one, all but one, or every other one. Any one bit may stand for true. */
static struct value truth(const struct trial *trial, int rank, int i)
{
    bool is_chosen = rank == i / 5 % trial->ranks;
    bool truths[] = { false, true, is_chosen, !is_chosen, rank % 2 };
    return (struct value){ (int64_t)truths[i % 5] << (rank + 7L * i) % trial->exact_bits, 0 };
}

/* About one bit in eight is set, so that a result is seldom all zeros or all ones. */
static struct value few_ones(const struct trial *trial, int rank, int i)
{
    uint64_t bits = ((uint64_t)i * (uint64_t)trial->ranks + (uint64_t)rank + 1) * 0x9e3779b97f4a7c15;
    return (struct value){ (int64_t)(bits & (bits >> 21 | bits << 43) & (bits >> 42 | bits << 22)), 0 };
}

static struct value few_zeros(const struct trial *trial, int rank, int i)
{
    return (struct value){ ~few_ones(trial, rank, i).first, 0 };
}

/* Values tie, and the lowest index is not always on the lowest rank. */
static struct value located(const struct trial *trial, int rank, int i)
{
    return (struct value){ (rank + i / 2) % 3 - 1 + i % 100, (rank + (int64_t)i) % trial->ranks };
}

/* ---- The reference ---- */

static struct value fold(MPI_Op op, struct value a, struct value b)
{
    if (op == MPI_SUM)
        return (struct value){ a.first + b.first, a.second + b.second };
    if (op == MPI_PROD)
        return (struct value){ a.first * b.first - a.second * b.second,
                               a.first * b.second + a.second * b.first };
    if (op == MPI_MAX || op == MPI_MAXLOC || op == MPI_MIN || op == MPI_MINLOC) {
        if (a.first == b.first)
            return a.second < b.second ? a : b;
        return (a.first > b.first) == (op == MPI_MAX || op == MPI_MAXLOC) ? a : b;
    }
    if (op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR) {
        a.first = a.first != 0;
        b.first = b.first != 0;
    }
    if (op == MPI_LAND || op == MPI_BAND)
        return (struct value){ a.first & b.first, 0 };
    if (op == MPI_LOR || op == MPI_BOR)
        return (struct value){ a.first | b.first, 0 };
    return (struct value){ a.first ^ b.first, 0 };
}

/* ---- Cases ---- */

enum {
    ORDERED = GROUP_INTEGER | GROUP_MULTI_LANGUAGE | GROUP_FLOATING,
    SIGNED = ORDERED & ~GROUP_MULTI_LANGUAGE, /* Open MPI 4.1 compares MPI_OFFSET as unsigned */
    ARITHMETIC = ORDERED | GROUP_COMPLEX,
    LOGICAL = GROUP_INTEGER | GROUP_LOGICAL,
    BITWISE = GROUP_INTEGER | GROUP_MULTI_LANGUAGE | GROUP_BYTE,
};

static const struct reduction {
    const char *name;
    MPI_Op op;
    unsigned groups;
    struct value (*operand)(const struct trial *trial, int rank, int i);
} reductions[] = {
    { "MPI_SUM", MPI_SUM, ARITHMETIC, term },
    { "MPI_PROD", MPI_PROD, ARITHMETIC, factor },
    { "MPI_MAX", MPI_MAX, ORDERED, rising },
    { "MPI_MIN", MPI_MIN, ORDERED, rising },
    { "MPI_MAX of either sign", MPI_MAX, SIGNED, either_sign },
    { "MPI_MIN of either sign", MPI_MIN, SIGNED, either_sign },
    { "MPI_LAND", MPI_LAND, LOGICAL, truth },
    { "MPI_LOR", MPI_LOR, LOGICAL, truth },
    { "MPI_LXOR", MPI_LXOR, LOGICAL, truth },
    { "MPI_BAND", MPI_BAND, BITWISE, few_zeros },
    { "MPI_BOR", MPI_BOR, BITWISE, few_ones },
    { "MPI_BXOR", MPI_BXOR, BITWISE, few_ones },
    { "MPI_MAXLOC", MPI_MAXLOC, GROUP_PAIR, located },
    { "MPI_MINLOC", MPI_MINLOC, GROUP_PAIR, located },
};

static bool power_fits(int64_t base, int exponent, int64_t most)
{
    while (exponent-- > 0)
        most /= base;
    return most > 0;
}

static struct trial trial_for(const struct type *type, int ranks, int count)
{
    struct trial trial = { type, ranks, type->exact_bits < 62 ? type->exact_bits : 62, .largest_factor = 1 };
    trial.most = ((int64_t)1 << trial.exact_bits) - 1;
    while (trial.largest_factor < count && power_fits(trial.largest_factor + 1, ranks, trial.most))
        trial.largest_factor++;
    return trial;
}

static struct value result_of(const struct reduction *reduction, const struct trial *trial, int i)
{
    struct value result = reduction->operand(trial, 0, i);
    for (int rank = 1; rank < trial->ranks; rank++)
        result = fold(reduction->op, result, reduction->operand(trial, rank, i));
    return result;
}

static void try_reduction(const struct communicator *comm, const struct reduction *reduction,
                          const struct type *type, int count)
{
    report_case("MPI_Allreduce of %d %s with %s", count, type->name, reduction->name);
    struct trial trial = trial_for(type, comm->ranks, count);
    size_t bytes = (size_t)count * type->bytes;
    char *own = buffer_begin(SEND, bytes), *poison = buffer_begin(RECEIVE, bytes);
    char *due = calloc_or_die(bytes, 1);
    for (int i = 0; i < count; i++) {
        type->store(own + i * type->bytes, reduction->operand(&trial, comm->rank, i));
        type->store(due + i * type->bytes, result_of(reduction, &trial, i));
    }
    for (size_t i = 0; i < bytes; i++)
        poison[i] = (char)~due[i];

    MPI_Allreduce(buffer_publish(SEND), buffer_publish(RECEIVE), count, type->handle, reduction->op,
                  comm->handle);

    const char *found = buffer_fetch(RECEIVE);
    for (int i = 0; i < count; i++)
        if (!type->are_equal(found + i * type->bytes, due + i * type->bytes))
            report_error("element %d is not %lld", i, (long long)result_of(reduction, &trial, i).first);
    free(due);
}

void allred_run(const struct options *options, const struct communicators *all)
{
    for (int count = 0; count < options->count_count; count++)
        for (const struct type *type = types; type->name; type++)
            for (size_t i = 0; i < sizeof reductions / sizeof *reductions; i++)
                if (reductions[i].groups & type->group)
                    try_reduction(&all->list[0], &reductions[i], type, options->counts[count]);
}
