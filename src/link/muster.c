#include "link/muster.h"

#include "link/idle.h"

/* The team's roll: the latest muster to have begun, and how many ranks wait in it, or 0 once it is over.
 * `bank` flips with each success, and says which of a seat's buffers is in use. A success needs every rank,
 * so none can miss one, and none writes to a buffer that another has yet to read. */
union roll {
    uint64_t word;
    struct {
        uint64_t number : 47, waiters : 16, bank : 1;
    };
};

static union roll read_roll(const struct tutti_team *team)
{
    return (union roll){ atomic_load(&team->control->roll) };
}

/* Ends any earlier muster, and either joins this one or ends it too. Returns the roll as it has left it. */
static union roll sign(struct tutti_team *team, uint64_t number, unsigned bank, bool joins)
{
    union roll old = read_roll(team), new;
    do {
        if (old.number > number || (old.number == number && !old.waiters))
            return old;
        int waiters = joins ? (old.number == number ? (int)old.waiters : 0) + 1 : 0;
        new = (union roll){ .number = number,
                            .waiters = (unsigned)(waiters % team->size),
                            .bank = waiters == team->size ? !bank : old.bank };
    } while (!atomic_compare_exchange_weak(&team->control->roll, &old.word, new.word));
    if (old.waiters && (old.number < number || !new.waiters))
        tutti_doorbell_ring(team, TUTTI_RING_FOR_COLLECTIVES);
    return new;
}

bool tutti_team_muster(struct tutti_team *team, uint64_t number, const atomic_bool *is_cancelled,
                       const void *mine, size_t bytes, void *all)
{
    /* A rank has only one buffer to offer. */
    if (atomic_exchange(&team->seat->is_mustering, true)) {
        sign(team, number, 0, false);
        return false;
    }
    unsigned bank = read_roll(team).bank;
    memcpy(team->seat->mustered[bank], mine, bytes);
    union roll roll = sign(team, number, bank, true);
    for (struct tutti_idle idle = { 0 }; roll.number == number && roll.waiters;)
        roll = tutti_idle_pause(&idle, team, TUTTI_RING_FOR_COLLECTIVES) || *is_cancelled
                   ? sign(team, number, bank, false)
                   : read_roll(team);

    bool have_all_come = roll.bank != bank;
    for (int rank = 0; rank < team->size && have_all_come; rank++)
        memcpy((char *)all + (size_t)rank * bytes, team->control->seats[rank].mustered[bank], bytes);
    team->seat->is_mustering = false;
    return have_all_come;
}
