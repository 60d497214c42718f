/* greeting.h: the one kind of packet that ranks exchange while they meet. */
#ifndef TUTTI_LINK_GREETING_H
#define TUTTI_LINK_GREETING_H

#include "base/log.h"

/* A packet is this, up to the end of its text. The layout is the same in every version. */
struct tutti_greeting {
    uint64_t secret[2];
    char version[16];
    int32_t rank, size;
    uint64_t segment_id; /* from the hub, whose packet carries that segment */
    int32_t result;      /* an ncclResult_t; `text` explains a failure */
    char text[TUTTI_MESSAGE_BYTES];
};

size_t tutti_greeting_bytes(const struct tutti_greeting *greeting);

/* Takes `bytes` that anyone may have sent, of which at most a greeting's worth are in `greeting`. If it
 * returns true the sender knows the secret, every field is in range, and both texts are printable. */
bool tutti_greeting_decode(struct tutti_greeting *greeting, size_t bytes, const uint64_t secret[2]);

#endif
