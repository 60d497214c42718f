#include "link/entry.h"

#define HEAD_BYTES offsetof(struct tutti_entry, text)

size_t tutti_entry_bytes(const struct tutti_entry *entry)
{
    return HEAD_BYTES + (entry->kind == TUTTI_ENTRY_FAILURE ? strlen(entry->text)
                         : entry->kind == TUTTI_ENTRY_SEAT  ? sizeof entry->member
                                                            : sizeof entry->gathered);
}

bool tutti_entry_decode(struct tutti_entry *entry, const void *packet, size_t bytes)
{
    if (bytes < HEAD_BYTES || bytes >= HEAD_BYTES + sizeof entry->text)
        return false;
    memcpy(entry, packet, bytes);
    if (entry->kind == TUTTI_ENTRY_FAILURE) {
        tutti_text_end(entry->text, bytes - HEAD_BYTES);
        entry->rank = 0;
        return entry->value > ncclSuccess && entry->value <= ncclRemoteError;
    }
    return entry->kind <= TUTTI_ENTRY_GATHER && bytes == tutti_entry_bytes(entry) && entry->rank >= 0 &&
           entry->rank < TUTTI_MAX_RANKS && entry->value > 0;
}
