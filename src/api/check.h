/* check.h: argument checks. A message starts with the function and names the argument as nccl.h does. */
#ifndef TUTTI_API_CHECK_H
#define TUTTI_API_CHECK_H

#include "comm/group.h"

/* In each struct that starts with its size, a magic number and a version. */
#define TUTTI_NCCL_MAGIC 0xcafebeefU

/* For a function that nccl.h does not list. */
#define TUTTI_DEFINE_TWIN(name) \
    __attribute__((alias("nccl" #name))) extern __typeof__(nccl##name) pnccl##name;

#define TUTTI_REFUSE(function, format, ...) \
    TUTTI_FAIL(ncclInvalidArgument, "%s: " format, function, __VA_ARGS__)

static inline ncclResult_t tutti_check_pointer(const char *function, const char *name, const void *pointer)
{
    return TUTTI_LIKELY(pointer) ? ncclSuccess : TUTTI_REFUSE(function, "%s is NULL", name);
}

/* Starts a visit of a communicator whose state is at least `least`. */
static inline ncclResult_t tutti_check_visit(const char *function, ncclComm_t comm,
                                             enum tutti_comm_state least)
{
    TUTTI_TRY(tutti_check_pointer(function, "comm", comm));
    return tutti_comm_visit_from(function, comm, least);
}

/* Ends a visit, and gives the result of what was done in it. */
static inline ncclResult_t tutti_check_depart(ncclComm_t comm, ncclResult_t result)
{
    tutti_comm_depart(comm);
    return result;
}

/* The result of `work`, which is evaluated during a visit of a communicator that has been created. */
#define TUTTI_RETURN_VISITING(comm, work)                              \
    do {                                                               \
        TUTTI_TRY(tutti_check_visit(__func__, comm, TUTTI_COMM_OPEN)); \
        return tutti_check_depart(comm, work);                         \
    } while (0)

static inline ncclResult_t tutti_check_range(const char *function, const char *name, int value, int low,
                                             int high)
{
    if (TUTTI_UNLIKELY(value < low || value > high))
        return TUTTI_REFUSE(function, "%s is %d, but must be from %d to %d", name, value, low, high);
    return ncclSuccess;
}

static inline ncclResult_t tutti_check_type(const char *function, ncclDataType_t datatype)
{
    if (TUTTI_UNLIKELY((unsigned)datatype >= TUTTI_TYPE_LIMIT || !tutti_type_facts(datatype).bytes))
        return TUTTI_REFUSE(function, "datatype is %d, but must be from 0 to %d or a type of tutti.h",
                            (int)datatype, ncclNumTypes - 1);
    return ncclSuccess;
}

static inline ncclResult_t tutti_check_operator(const char *function, ncclDataType_t datatype,
                                                enum tutti_op op)
{
    if (TUTTI_UNLIKELY(!tutti_type_takes(datatype, op)))
        return TUTTI_REFUSE(function, "op is %s, which datatype %s does not take", tutti_op_name(op),
                            tutti_type_name(datatype));
    return ncclSuccess;
}

#endif
