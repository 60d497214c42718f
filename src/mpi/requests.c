/* requests.c: waiting for the layer's requests, among MPI's own. To MPI they look active and never complete.
 */
#include <dlfcn.h>

#include "base/yield.h"
#include "mpi/progress.h"

/* MPICH's mpi_f08 module starts a collective as MPI_Iallreduce, and waits for it as PMPI_Wait. So the layer
 * takes those names too, and looks up MPI's own. */
/* clang-format off */
#define EACH_CALL(X) \
    X(Wait) X(Waitany) X(Waitsome) X(Waitall) X(Test) X(Testany) \
    X(Testsome) X(Testall) X(Request_get_status) X(Request_free)
/* clang-format on */
#define TAKE(Name) __attribute__((alias("MPI_" #Name))) extern __typeof__(MPI_##Name) PMPI_##Name;
#define HOLD(Name) __typeof__(MPI_##Name) *Name;
#define FIND(Name) mpi.Name = (__typeof__(mpi.Name))dlsym(RTLD_NEXT, "PMPI_" #Name);
EACH_CALL(TAKE)

static struct {
    EACH_CALL(HOLD)
} mpi;

__attribute__((constructor)) static void find_calls(void)
{
    EACH_CALL(FIND)
}

static struct tutti_mpi_request *ours(const MPI_Request *handle)
{
    return handle && atomic_load_explicit(&tutti_mpi_live_requests, memory_order_relaxed)
               ? tutti_mpi_request_find(*handle)
               : NULL;
}

static bool has_ours(int count, const MPI_Request *handles)
{
    for (int i = 0; i < count && handles && tutti_mpi_live_requests; i++)
        if (ours(&handles[i]))
            return true;
    return false;
}

/* ---- One of ours ---- */

static void conclude(struct tutti_mpi_request *request)
{
    struct tutti_mpi_operation *operation = &request->operation;
    if (request->served) {
        if (request->result != ncclSuccess)
            tutti_error_set(request->message);
        request->code =
            tutti_mpi_code(request->served->handle, tutti_mpi_conclude(operation, request->result));
    } else if (tutti_mpi_unmirror(operation, request->code == MPI_SUCCESS) != ncclSuccess) {
        request->code = tutti_mpi_raise(MPI_COMM_WORLD); /* its own may be gone */
    }
    request->is_concluded = true;
}

/* Whether its result is in the program's buffer. */
static bool is_complete(struct tutti_mpi_request *request)
{
    int is_done = request->is_done;
    if (!request->served && !request->is_concluded)
        is_done = (request->code = mpi.Test(&request->passed, &is_done, MPI_STATUS_IGNORE)) != MPI_SUCCESS ||
                  is_done;
    if (is_done && !request->is_concluded)
        conclude(request);
    return request->is_concluded;
}

static void complete(struct tutti_mpi_request *request)
{
    if (request->served)
        tutti_mpi_await(request);
    while (!is_complete(request))
        tutti_mpi_advance();
}

/* A collective has an empty status. */
static void describe(MPI_Status *status)
{
    if (status != MPI_STATUS_IGNORE)
        mpi.Wait(&(MPI_Request){ MPI_REQUEST_NULL }, status);
}

static int retire(struct tutti_mpi_request *request, MPI_Request *handle)
{
    int code = request->code;
    tutti_mpi_request_destroy(request);
    *handle = MPI_REQUEST_NULL;
    return code;
}

/* After MPI's own tests, which make its progress. */
static void pause_for_ours(unsigned *polls)
{
    enum { SPINS = 64 };
    if (++*polls > SPINS)
        tutti_yield();
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    struct tutti_mpi_request *own = ours(request);
    int flag = false, code;
    for (unsigned polls = 0; !own && tutti_mpi_is_busy(); pause_for_ours(&polls)) {
        tutti_mpi_advance();
        if ((code = mpi.Test(request, &flag, status)) != MPI_SUCCESS || flag)
            return code;
    }
    if (!own)
        return mpi.Wait(request, status);
    complete(own);
    describe(status);
    return retire(own, request);
}

int MPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    struct tutti_mpi_request *own = ours(&request);
    tutti_mpi_advance();
    if (!own || !(*flag = is_complete(own)))
        return mpi.Request_get_status(request, flag, status);
    describe(status);
    return own->code;
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    struct tutti_mpi_request *own = ours(request);
    tutti_mpi_advance();
    if (!own || !(*flag = is_complete(own)))
        return mpi.Test(request, flag, status);
    describe(status);
    return retire(own, request);
}

int MPI_Request_free(MPI_Request *request)
{
    if (!ours(request))
        return mpi.Request_free(request);
    tutti_error_report("MPI_Request_free: the request of a collective has to be waited for");
    return tutti_mpi_raise(MPI_COMM_WORLD);
}

/* ---- Arrays. `test` is MPI's call of that form, which either `retires` requests or only looks at them ----
 */

static MPI_Status *status_at(MPI_Status *statuses, int index)
{
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

/* Adds the outcome of request `index` to that of `count` requests. */
static int merge(int code, MPI_Status *statuses, int count, int index, int own_code)
{
    if (statuses != MPI_STATUSES_IGNORE) {
        for (int i = 0; i < count && code == MPI_SUCCESS && own_code != MPI_SUCCESS; i++)
            statuses[i].MPI_ERROR = MPI_SUCCESS;
        if (code != MPI_SUCCESS || own_code != MPI_SUCCESS)
            statuses[index].MPI_ERROR = own_code;
    }
    return code == MPI_SUCCESS && own_code != MPI_SUCCESS ? MPI_ERR_IN_STATUS : code;
}

static int test_any(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status,
                    __typeof__(PMPI_Testany) *test, bool retires)
{
    tutti_mpi_advance();
    for (int i = 0; i < count && tutti_mpi_live_requests; i++) {
        struct tutti_mpi_request *own = ours(&handles[i]);
        if (own && is_complete(own)) {
            *index = i, *flag = true;
            describe(status);
            return retires ? retire(own, &handles[i]) : own->code;
        }
    }
    return test(count, handles, index, flag, status);
}

static int test_some(int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses,
                     __typeof__(PMPI_Testsome) *test, bool retires)
{
    tutti_mpi_advance();
    int code = test(count, handles, done, indices, statuses);
    for (int i = 0;
         i < count && tutti_mpi_live_requests && (code == MPI_SUCCESS || code == MPI_ERR_IN_STATUS); i++) {
        struct tutti_mpi_request *own = ours(&handles[i]);
        if (own && is_complete(own)) {
            int place = (*done)++;
            indices[place] = i;
            describe(status_at(statuses, place));
            code = merge(code, statuses, *done, place, retires ? retire(own, &handles[i]) : own->code);
        }
    }
    return code;
}

/* Once all of ours are complete, MPI sees null requests in their places. */
static int test_all(int count, MPI_Request *handles, int *flag, MPI_Status *statuses,
                    __typeof__(PMPI_Testall) *test, bool retires)
{
    tutti_mpi_advance();
    if (!has_ours(count, handles))
        return test(count, handles, flag, statuses);
    for (int i = 0; i < count; i++) {
        if (ours(&handles[i]) && !is_complete(ours(&handles[i]))) {
            *flag = false;
            tutti_mpi_progress();
            return MPI_SUCCESS;
        }
    }
    struct tutti_mpi_request *hidden = NULL, *own;
    for (int i = 0; i < count; i++) {
        if ((own = ours(&handles[i]))) {
            own->next = hidden, own->index = i, hidden = own;
            handles[i] = MPI_REQUEST_NULL;
        }
    }
    int code = test(count, handles, flag, statuses);
    while ((own = hidden)) {
        int index = own->index;
        hidden = own->next;
        handles[index] = own->token;
        if (*flag || code != MPI_SUCCESS)
            code = merge(code, statuses, count, index, retires ? retire(own, &handles[index]) : own->code);
    }
    return code;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the two MPIs' differ */
int MPI_Testany(int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    return test_any(count, requests, index, flag, status, mpi.Testany, true);
}

int MPI_Testsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
    return test_some(count, requests, done, indices, statuses, mpi.Testsome, true);
}

int MPI_Testall(int count, MPI_Request requests[], int *flag, MPI_Status statuses[])
{
    return test_all(count, requests, flag, statuses, mpi.Testall, true);
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    if (!tutti_mpi_is_busy() && !has_ours(count, requests))
        return mpi.Waitany(count, requests, index, status);
    int flag = false, code;
    for (unsigned polls = 0;
         (code = test_any(count, requests, index, &flag, status, mpi.Testany, true)) == MPI_SUCCESS && !flag;)
        pause_for_ours(&polls);
    return code;
}

int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
    if (!tutti_mpi_is_busy() && !has_ours(count, requests))
        return mpi.Waitsome(count, requests, done, indices, statuses);
    int code;
    for (unsigned polls = 0;
         (code = test_some(count, requests, done, indices, statuses, mpi.Testsome, true)) == MPI_SUCCESS &&
         !*done;)
        pause_for_ours(&polls);
    return code;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static int wait_all(int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    *flag = true;
    return mpi.Waitall(count, handles, statuses);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[])
{
    for (int i = 0; i < count && requests && tutti_mpi_live_requests; i++)
        if (ours(&requests[i]))
            complete(ours(&requests[i]));
    int flag = false, code;
    for (unsigned polls = 0; tutti_mpi_is_busy(); pause_for_ours(&polls))
        if ((code = test_all(count, requests, &flag, statuses, mpi.Testall, true)) != MPI_SUCCESS || flag)
            return code;
    return test_all(count, requests, &flag, statuses, wait_all, true);
}

/* MPI 4.1 added these. A program that calls them runs on an MPI that has them, whatever the layer was built
 * with. */
#define LOOK(form, Test, parameters, ...)                                             \
    __typeof__(PMPI_##Test) look_at_##form __asm__("MPI_Request_get_status_" #form);  \
    __attribute__((weak)) __typeof__(PMPI_##Test) mpi_looks_at_##form __asm__(        \
        "PMPI_Request_get_status_" #form);                                            \
    int look_at_##form(int count, MPI_Request *requests, UNWRAP parameters)           \
    {                                                                                 \
        return test_##form(count, requests, __VA_ARGS__, mpi_looks_at_##form, false); \
    }
LOOK(any, Testany, (int *index, int *flag, MPI_Status *status), index, flag, status)
LOOK(some, Testsome, (int *done, int *indices, MPI_Status *statuses), done, indices, statuses)
LOOK(all, Testall, (int *flag, MPI_Status *statuses), flag, statuses)
