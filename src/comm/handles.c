#include "comm/handles.h"

#include <stdlib.h>

#include "base/array.h"

ncclResult_t tutti_handles_add(struct tutti_handles *handles, struct tutti_handle handle, int *id)
{
    static _Atomic uint64_t issued;
    TUTTI_TRY(TUTTI_ARRAY_RESERVE(handles->entries, handles->capacity, handles->count + 1));
    *id = handle.id = ncclNumOps + (int)(issued++ % (TUTTI_LOGICAL_AND - ncclNumOps));
    handles->entries[handles->count++] = handle;
    return ncclSuccess;
}

const struct tutti_handle *tutti_handles_find(const struct tutti_handles *handles,
                                              enum tutti_handle_kind kind, intptr_t id)
{
    /* An operator is usually made just before its use. */
    for (size_t i = handles->count; i-- > 0;)
        if (handles->entries[i].id == id && handles->entries[i].kind == kind)
            return &handles->entries[i];
    return NULL;
}

bool tutti_handles_remove(struct tutti_handles *handles, enum tutti_handle_kind kind, intptr_t id)
{
    const struct tutti_handle *found = tutti_handles_find(handles, kind, id);
    if (found)
        handles->entries[found - handles->entries] = handles->entries[--handles->count];
    return found != NULL;
}

void tutti_handles_free(struct tutti_handles *handles)
{
    free(handles->entries);
}
