/* types.h: the element types and operators, listed once for the host and the GPU. */
#ifndef TUTTI_BASE_TYPES_H
#define TUTTI_BASE_TYPES_H

#include <stdbool.h>
#include <tutti.h>

/* The first five have the values of ncclRedOp_t, and those that tutti.h adds are in its order. */
enum tutti_op {
    TUTTI_OP_SUM,
    TUTTI_OP_PROD,
    TUTTI_OP_MAX,
    TUTTI_OP_MIN,
    TUTTI_OP_AVG,
    TUTTI_OP_PREMULSUM,
    TUTTI_NCCL_OP_COUNT,
    TUTTI_OP_LAND = TUTTI_NCCL_OP_COUNT,
    TUTTI_OP_LOR,
    TUTTI_OP_LXOR,
    TUTTI_OP_BAND,
    TUTTI_OP_BOR,
    TUTTI_OP_BXOR,
    TUTTI_OP_MAXLOC,
    TUTTI_OP_MINLOC,
    TUTTI_OP_COUNT
};

/* Families of operators. Each calls X(T, suffix of the enum tutti_op). */
#define TUTTI_RING_OPS(X, T) X(T, SUM) X(T, PROD)
#define TUTTI_NUMBER_OPS(X, T) TUTTI_RING_OPS(X, T) X(T, MAX) X(T, MIN) X(T, AVG) X(T, PREMULSUM)
#define TUTTI_LOGICAL_OPS(X, T) X(T, LAND) X(T, LOR) X(T, LXOR)
#define TUTTI_BIT_OPS(X, T) TUTTI_LOGICAL_OPS(X, T) X(T, BAND) X(T, BOR) X(T, BXOR)
#define TUTTI_INTEGER_OPS(X, T) TUTTI_NUMBER_OPS(X, T) TUTTI_BIT_OPS(X, T)
#define TUTTI_PAIR_OPS(X, T) X(T, MAXLOC) X(T, MINLOC)

/* X(suffix of its functions, ncclDataType_t, name in messages, bytes, alignment, family of operators) */
#define TUTTI_NCCL_TYPES(X)                                 \
    X(Int8, ncclInt8, "int8", 1, 1, INTEGER)                \
    X(Uint8, ncclUint8, "uint8", 1, 1, INTEGER)             \
    X(Int32, ncclInt32, "int32", 4, 4, INTEGER)             \
    X(Uint32, ncclUint32, "uint32", 4, 4, INTEGER)          \
    X(Int64, ncclInt64, "int64", 8, 8, INTEGER)             \
    X(Uint64, ncclUint64, "uint64", 8, 8, INTEGER)          \
    X(Float16, ncclFloat16, "float16", 2, 2, NUMBER)        \
    X(Float32, ncclFloat32, "float32", 4, 4, NUMBER)        \
    X(Float64, ncclFloat64, "float64", 8, 8, NUMBER)        \
    X(Bfloat16, ncclBfloat16, "bfloat16", 2, 2, NUMBER)     \
    X(Float8e4m3, ncclFloat8e4m3, "fp8_e4m3", 1, 1, NUMBER) \
    X(Float8e5m2, ncclFloat8e5m2, "fp8_e5m2", 1, 1, NUMBER)
#define TUTTI_ADDED_TYPES(X)                                          \
    X(Int16, TUTTI_INT16, "int16", 2, 2, INTEGER)                     \
    X(Uint16, TUTTI_UINT16, "uint16", 2, 2, INTEGER)                  \
    X(Bool, TUTTI_BOOL, "bool", 1, 1, LOGICAL)                        \
    X(Complex64, TUTTI_COMPLEX64, "complex64", 8, 4, RING)            \
    X(Complex128, TUTTI_COMPLEX128, "complex128", 16, 8, RING)        \
    X(Int16Index, TUTTI_INT16_INDEX, "int16_index", 8, 4, PAIR)       \
    X(Int32Index, TUTTI_INT32_INDEX, "int32_index", 8, 4, PAIR)       \
    X(Int64Index, TUTTI_INT64_INDEX, "int64_index", 16, 8, PAIR)      \
    X(Float32Index, TUTTI_FLOAT32_INDEX, "float32_index", 8, 4, PAIR) \
    X(Float64Index, TUTTI_FLOAT64_INDEX, "float64_index", 16, 8, PAIR)
#define TUTTI_TYPES(X) TUTTI_NCCL_TYPES(X) TUTTI_ADDED_TYPES(X)

/* Types are below this. The gap between the two lists is left to later NCCLs. */
enum { TUTTI_TYPE_LIMIT = 32 };

struct tutti_type_facts {
    uint8_t bytes, alignment; /* 0 in the gap */
    uint16_t ops;             /* a bit for each enum tutti_op */
};

#ifndef __CUDACC__
static inline struct tutti_type_facts tutti_type_facts(ncclDataType_t type)
{
#define TUTTI_OP_BIT(T, op) | 1 << TUTTI_OP_##op
#define TUTTI_TYPE_FACTS(T, id, name, bytes, alignment, family) \
    [id] = { bytes, alignment, 0 TUTTI_##family##_OPS(TUTTI_OP_BIT, T) },
    static const struct tutti_type_facts table[TUTTI_TYPE_LIMIT] = { TUTTI_TYPES(TUTTI_TYPE_FACTS) };
#undef TUTTI_TYPE_FACTS
#undef TUTTI_OP_BIT
    return table[type];
}

static inline const char *tutti_type_name(ncclDataType_t type)
{
#define TUTTI_TYPE_NAME(T, id, name, ...) [id] = (name),
    static const char *const table[TUTTI_TYPE_LIMIT] = { TUTTI_TYPES(TUTTI_TYPE_NAME) };
#undef TUTTI_TYPE_NAME
    return table[type] ? table[type] : "an unknown type";
}
#else
struct tutti_type_facts tutti_type_facts(ncclDataType_t type); /* for host code that kernels never call */
#endif

static inline size_t tutti_type_bytes(ncclDataType_t type)
{
    size_t bytes = tutti_type_facts(type).bytes;
#ifdef __clang_analyzer__ /* it would try the table's gaps, in which no checked type is */
    __builtin_assume(bytes != 0);
#endif
    return bytes;
}

static inline bool tutti_type_takes(ncclDataType_t type, enum tutti_op op)
{
    return tutti_type_facts(type).ops >> op & 1;
}

static inline ncclDataType_t tutti_accumulator_type(ncclDataType_t type)
{
    return type == ncclFloat16 || (type >= ncclBfloat16 && type <= ncclFloat8e5m2) ? ncclFloat32 : type;
}

/* Of a partial result. A minimum or a maximum is one of its elements, and needs no more bits. */
static inline ncclDataType_t tutti_total_type(ncclDataType_t type, enum tutti_op op)
{
    return op == TUTTI_OP_MAX || op == TUTTI_OP_MIN ? type : tutti_accumulator_type(type);
}

static inline bool tutti_op_scales(enum tutti_op op)
{
    return op == TUTTI_OP_AVG || op == TUTTI_OP_PREMULSUM;
}

/* Whether a result can stand for its sources in a longer reduction. */
static inline bool tutti_reduction_is_plain(ncclDataType_t type, enum tutti_op op)
{
    return tutti_total_type(type, op) == type && !tutti_op_scales(op);
}

/* TUTTI_OP_PREMULSUM for any value that is not built in. */
static inline enum tutti_op tutti_op_of(ncclRedOp_t op)
{
    unsigned added = (unsigned)op - TUTTI_LOGICAL_AND;
    return (enum tutti_op)((unsigned)op < ncclNumOps                ? (unsigned)op
                           : added < TUTTI_OP_COUNT - TUTTI_OP_LAND ? TUTTI_OP_LAND + added
                                                                    : (unsigned)TUTTI_OP_PREMULSUM);
}

static inline const char *tutti_op_name(enum tutti_op op)
{
    static const char *const table[] = { "sum", "prod", "max",  "min", "avg",  "premulsum", "land",
                                         "lor", "lxor", "band", "bor", "bxor", "maxloc",    "minloc" };
    return (unsigned)op < TUTTI_OP_COUNT ? table[op] : "no operator";
}

#endif
