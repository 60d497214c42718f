/* key.h: what a rank needs to find the others. */
#ifndef TUTTI_LINK_KEY_H
#define TUTTI_LINK_KEY_H

#include "base/util.h"
#include "link/address.h"
#include "link/machine.h"

/* Names a team and admits its ranks. */
struct tutti_team_key {
    uint64_t name[2]; /* public: part of a socket's address */
    uint64_t secret[2];
};

/* In the same time wherever they differ. */
static inline bool tutti_secret_equal(const uint64_t a[2], const uint64_t b[2])
{
    return !((a[0] ^ b[0]) | (a[1] ^ b[1]));
}

static inline bool tutti_key_equal(const struct tutti_team_key *a, const struct tutti_team_key *b)
{
    return tutti_secret_equal(a->name, b->name) && tutti_secret_equal(a->secret, b->secret);
}

enum tutti_root_kind {
    TUTTI_ROOT_NONE,   /* all ranks are on one machine */
    TUTTI_ROOT_MAKER,  /* the process that made the id */
    TUTTI_ROOT_NAMED,  /* rank 0, at a port that the user has chosen */
    TUTTI_ROOT_DERIVED /* rank 0, which the others know from the parent */
};

enum { TUTTI_ROOT_IPS = 4 };

/* Where a team's machines meet. */
struct tutti_root {
    uint64_t machine, process; /* of a maker */
    uint16_t port;
    uint8_t kind, ip_count;
    tutti_ip ips[TUTTI_ROOT_IPS];
};

static inline bool tutti_root_is_maker_here(const struct tutti_root *root)
{
    return root->kind == TUTTI_ROOT_MAKER && root->machine == tutti_machine_id();
}

/* What a team is called in reports and logs. It gives nothing away. */
static inline uint64_t tutti_team_key_label(const struct tutti_team_key *key)
{
    return tutti_hash_chain(0, key->name[0]);
}

#endif
