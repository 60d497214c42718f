/* windows.c: registering windows, and making device communicators. */
#include "api/check.h"
#include "rma/window.h"

enum { MOST_NEEDED = 1 << 16, MOST_WORDS = 1 << 24 };

/* A rank whose arguments are refused still comes, to tell the others. */
static ncclResult_t add(const char *function, struct tutti_registration *registration)
{
    TUTTI_TRY(tutti_group_remember(tutti_check_visit(function, registration->comm, TUTTI_COMM_OPEN)));
    TUTTI_RECORD(OPEN_WINDOW, registration->comm->observer.comm, (intptr_t)registration->buffer,
                 (int64_t)registration->bytes);
    tutti_comm_depart(registration->comm);
    ncclResult_t result = tutti_group_add_registration(registration);
    return registration->failure != ncclSuccess ? tutti_group_remember(registration->failure) : result;
}

static ncclResult_t check_window(const char *function, const void *buff, size_t size, ncclWindow_t *win)
{
    TUTTI_TRY(tutti_check_pointer(function, "win", win));
    *win = NULL;
    if (size)
        TUTTI_TRY(tutti_check_pointer(function, "buff", buff));
    if ((uintptr_t)buff % sizeof(uint64_t))
        return TUTTI_REFUSE(function, "buff %p is not aligned to 8 bytes", buff);
    return ncclSuccess;
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win, int winFlags)
{
    (void)winFlags;
    return add(__func__, &(struct tutti_registration){ comm, check_window(__func__, buff, size, win), buff,
                                                       size, .window = win });
}

static ncclResult_t deregister(ncclComm_t comm, ncclWindow_t win)
{
    TUTTI_RECORD(CLOSE_WINDOW, comm->observer.comm, (intptr_t)win);
    return tutti_window_deregister(comm, win);
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win)
{
    if (!win)
        return ncclSuccess;
    TUTTI_RETURN_VISITING(comm, deregister(comm, win));
}

static ncclResult_t find_buffer(const char *function, ncclComm_t comm, ncclWindow_t win, void **buffer)
{
    TUTTI_TRY(tutti_check_pointer(function, "outUserPtr", buffer));
    const struct tutti_window *window = comm->rma ? tutti_window_find(comm->rma, win) : NULL;
    *buffer = window ? window->buffer : NULL;
    return window ? ncclSuccess
                  : TUTTI_REFUSE(function, "win %p is not registered with this communicator", (void *)win);
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void **outUserPtr)
{
    TUTTI_RETURN_VISITING(comm, find_buffer(__func__, comm, win, outUserPtr));
}

/* ---- Device communicators ---- */

static ncclResult_t check_needs(const char *function, int abi, const struct tutti_dev_needs *needs,
                                struct tutti_dev_comm *dev_comm)
{
    if (abi != TUTTI_DEVICE_ABI)
        return TUTTI_FAIL(
            ncclInvalidUsage,
            "%s: the program was compiled with another release's tutti_device.h; compile it again", function);
    TUTTI_TRY(tutti_check_pointer(function, "dev_comm", dev_comm));
    memset(dev_comm, 0, sizeof *dev_comm);
    TUTTI_TRY(tutti_check_pointer(function, "needs", needs));
    TUTTI_TRY(tutti_check_range(function, "needs->contexts", needs->contexts, 0, MOST_NEEDED));
    TUTTI_TRY(tutti_check_range(function, "needs->signals", needs->signals, 0, MOST_NEEDED));
    TUTTI_TRY(tutti_check_range(function, "needs->counters", needs->counters, 0, MOST_NEEDED));
    TUTTI_TRY(tutti_check_range(function, "needs->barriers", needs->barriers, 0, MOST_NEEDED));
    if ((size_t)needs->contexts * (size_t)(needs->signals + needs->counters) > MOST_WORDS)
        return TUTTI_REFUSE(function, "needs has more than %d signals and counters in all", MOST_WORDS);
    return ncclSuccess;
}

ncclResult_t tutti_dev_comm_create_for(int abi, ncclComm_t comm, const struct tutti_dev_needs *needs,
                                       struct tutti_dev_comm *dev_comm)
{
    static const char function[] = "tutti_dev_comm_create";
    struct tutti_registration registration = { comm, check_needs(function, abi, needs, dev_comm),
                                               .dev_comm = dev_comm };
    if (registration.failure == ncclSuccess) {
        registration.needs = *needs;
        registration.needs.contexts += needs->contexts == 0;
    }
    return add(function, &registration);
}

ncclResult_t tutti_dev_comm_destroy(struct tutti_dev_comm *dev_comm)
{
    TUTTI_TRY(tutti_check_pointer(__func__, "dev_comm", dev_comm));
    TUTTI_TRY(tutti_dev_comm_free(dev_comm));
    memset(dev_comm, 0, sizeof *dev_comm);
    return ncclSuccess;
}
