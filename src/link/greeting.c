#include "link/greeting.h"

#include <string.h>

#include "link/key.h"

#define HEAD_BYTES offsetof(struct tutti_greeting, text)

size_t tutti_greeting_bytes(const struct tutti_greeting *greeting)
{
    return HEAD_BYTES + strlen(greeting->text);
}

bool tutti_greeting_decode(struct tutti_greeting *greeting, size_t bytes, const uint64_t secret[2])
{
    if (bytes < HEAD_BYTES || bytes >= HEAD_BYTES + sizeof greeting->text)
        return false;
    if (!tutti_secret_equal(greeting->secret, secret))
        return false;
    tutti_text_end(greeting->version, sizeof greeting->version - 1);
    tutti_text_end(greeting->text, bytes - HEAD_BYTES);
    return greeting->size <= TUTTI_MAX_RANKS && greeting->rank >= 0 && greeting->rank < greeting->size &&
           greeting->result >= ncclSuccess && greeting->result <= ncclRemoteError;
}
