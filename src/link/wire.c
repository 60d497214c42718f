#include "link/wire.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/yield.h"
#include "link/key.h"

enum { INBOXES = 16, OUTBOXES = 16, POLLED_AT_ONCE = INBOXES + OUTBOXES };

/* What a socket has no room for stays with the provider until the next poll, which is the agent's if the
 * sender has gone back to computing. So a longer letter than this is done only when the provider is. */
enum { UNATTENDED_BYTES = TUTTI_LETTER_BYTES / 2 };

/* How long a farewell's answer is offered to a provider that has no room for it. */
static const uint64_t ANSWER_NS = 5 * TUTTI_SECOND_NS;

enum purpose { DATA, REQUEST, FAREWELL, FAREWELL_HEARD };
/* What a parcel waits for. */
enum step { TO_POST_LETTER, TO_POST_REQUEST, TO_START_OP, FOR_LETTER, FOR_COMPLETION };

struct envelope {
    uint64_t secret[2];
    uint64_t tag, label;
    uint32_t purpose;
    int32_t sender;
    uint64_t bytes;
};

struct box {
    struct tutti_fabric_op op;
    struct box *next;
    struct tutti_parcel *awaiting; /* its completion, or NULL */
    struct envelope envelope;
    char text[TUTTI_LETTER_BYTES];
};

/* One that came before its parcel was started. */
struct early_letter {
    struct early_letter *next;
    struct envelope envelope;
    char text[];
};

struct correspondent {
    bool is_introduced, is_known, has_left, is_owed_answer, is_told, has_answered;
    int error;
    uint64_t left_ns;
    struct tutti_parcel *waiting; /* for a letter of its */
    struct early_letter *early, **early_end;
};

struct tutti_wire {
    pthread_mutex_t mutex;
    struct tutti_wire_owner owner;
    struct tutti_fabric *fabric;
    bool is_halted;
    struct box *boxes, *free_outboxes, *idle_inboxes;
    void *region;
    /* Those that the provider had no room for, and that are the provider's. */
    struct tutti_parcel *stalled, *moving;
    int answers_owed;
    struct correspondent *peers;
};

static void push(struct tutti_parcel **list, struct tutti_parcel *parcel)
{
    while (*list)
        list = &(*list)->next;
    parcel->next = NULL;
    *list = parcel;
}

static void finish(struct tutti_parcel *parcel)
{
    atomic_store_explicit(&parcel->is_done, true, memory_order_release);
}

static bool is_short(const struct tutti_parcel *parcel)
{
    return parcel->room_bytes <= TUTTI_LETTER_BYTES;
}

static void note_error(struct tutti_wire *wire, int peer, int error)
{
    if (!wire->peers[peer].error)
        wire->peers[peer].error = error;
}

/* ---- Outward ---- */

/* Returns whether the provider has taken it. A connection opens with a peer's first. */
static bool start_op(struct tutti_wire *wire, struct tutti_fabric_op *op)
{
    struct correspondent *peer = &wire->peers[op->peer];
    int error = 0;
    if (op->sends && !peer->is_introduced) {
        error = tutti_fabric_introduce(wire->fabric, op->peer,
                                       wire->owner.card_of(wire->owner.context, op->peer));
        peer->is_introduced = !error;
    }
    error = error ? error : tutti_fabric_start(wire->fabric, op);
    if (error && error != EAGAIN)
        note_error(wire, op->peer, error);
    return !error;
}

/* The text is in the first free outbox already. */
static bool post(struct tutti_wire *wire, int peer, struct envelope envelope)
{
    struct box *box = wire->free_outboxes;
    memcpy(envelope.secret, wire->owner.secret, sizeof envelope.secret);
    envelope.sender = wire->owner.rank;
    box->envelope = envelope;
    box->op = (struct tutti_fabric_op){
        .region = wire->region, &box->envelope, sizeof envelope + envelope.bytes, .peer = peer, .sends = true
    };
    if (!start_op(wire, &box->op))
        return false;
    wire->free_outboxes = box->next;
    wire->peers[peer].is_known = true;
    return true;
}

static bool start_long(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    struct tutti_fabric_op *op = &parcel->op;
    *op = (struct tutti_fabric_op){ .buffer = parcel->data,
                                    parcel->sends ? parcel->bytes : parcel->room_bytes,
                                    parcel->tag,
                                    parcel->peer,
                                    parcel->sends,
                                    .is_tagged = true };
    int error = op->bytes ? tutti_fabric_register(wire->fabric, op->buffer, op->bytes, &op->region) : 0;
    if (error)
        note_error(wire, parcel->peer, error);
    if (!error && start_op(wire, op))
        return true;
    tutti_fabric_release(op->region);
    op->region = NULL;
    return false;
}

/* Takes a parcel that is in no list as far as it can go. */
static void advance(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    if (parcel->step == TO_POST_LETTER && wire->free_outboxes) {
        struct box *box = wire->free_outboxes;
        if (parcel->bytes)
            memcpy(box->text, parcel->data, parcel->bytes);
        if (post(wire, parcel->peer,
                 (struct envelope){ .tag = parcel->tag, parcel->label, DATA, .bytes = parcel->bytes })) {
            if (parcel->bytes > UNATTENDED_BYTES)
                box->awaiting = parcel;
            else
                finish(parcel);
            return;
        }
    }
    if (parcel->step == TO_START_OP && start_long(wire, parcel))
        parcel->step = parcel->sends ? FOR_COMPLETION : TO_POST_REQUEST;
    if (parcel->step == TO_POST_REQUEST && wire->free_outboxes &&
        post(wire, parcel->peer, (struct envelope){ .tag = parcel->tag, .purpose = REQUEST }))
        parcel->step = FOR_COMPLETION;
    push(parcel->step == FOR_COMPLETION ? &wire->moving : &wire->stalled, parcel);
}

/* ---- Inward ---- */

static bool matches(const struct tutti_parcel *parcel, const struct envelope *envelope)
{
    return parcel->tag == envelope->tag && parcel->sends == (envelope->purpose == REQUEST);
}

static void hand_over(struct tutti_wire *wire, struct tutti_parcel *parcel, const struct envelope *envelope,
                      const char *text)
{
    if (parcel->sends) {
        parcel->step = TO_START_OP;
        advance(wire, parcel);
        return;
    }
    parcel->label = envelope->label;
    parcel->bytes = envelope->bytes;
    if (envelope->bytes && envelope->bytes <= parcel->room_bytes)
        memcpy(parcel->data, text, envelope->bytes);
    finish(parcel);
}

static void deliver(struct tutti_wire *wire, const struct box *box)
{
    struct correspondent *peer = &wire->peers[box->envelope.sender];
    struct tutti_parcel **link = &peer->waiting;
    while (*link && !matches(*link, &box->envelope))
        link = &(*link)->next;
    struct tutti_parcel *parcel = *link;
    if (parcel) {
        *link = parcel->next;
        hand_over(wire, parcel, &box->envelope, box->text);
        return;
    }
    struct early_letter *letter = malloc(sizeof *letter + box->envelope.bytes);
    if (!letter) {
        note_error(wire, box->envelope.sender, ENOMEM);
        return;
    }
    *letter = (struct early_letter){ NULL, box->envelope };
    memcpy(letter->text, box->text, box->envelope.bytes);
    *peer->early_end = letter;
    peer->early_end = &letter->next;
}

static void open_letter(struct tutti_wire *wire, const struct box *box)
{
    const struct envelope *envelope = &box->envelope;
    if (box->op.error || box->op.bytes < sizeof *envelope ||
        !tutti_secret_equal(envelope->secret, wire->owner.secret) ||
        envelope->bytes != box->op.bytes - sizeof *envelope || envelope->sender < 0 ||
        envelope->sender >= wire->owner.ranks)
        return;
    struct correspondent *peer = &wire->peers[envelope->sender];
    peer->is_known = true;
    if (envelope->purpose == FAREWELL) {
        wire->owner.heard_farewell(wire->owner.context, envelope->sender, box->text, envelope->bytes);
        wire->answers_owed += !peer->is_owed_answer;
        peer->has_left = peer->is_owed_answer = true;
        peer->left_ns = tutti_now_ns();
    } else if (envelope->purpose == FAREWELL_HEARD) {
        peer->has_answered = true;
    } else {
        deliver(wire, box);
    }
}

static bool unlink_parcel(struct tutti_parcel **link, const struct tutti_parcel *parcel)
{
    while (*link && *link != parcel)
        link = &(*link)->next;
    if (!*link)
        return false;
    *link = parcel->next;
    return true;
}

static void complete(struct tutti_wire *wire, struct tutti_fabric_op *op)
{
    if (op->error && (op->sends || op->is_tagged))
        note_error(wire, op->peer, op->error);
    if (op->is_tagged) {
        struct tutti_parcel *parcel = (struct tutti_parcel *)((char *)op - offsetof(struct tutti_parcel, op));
        if (!unlink_parcel(&wire->moving, parcel))
            unlink_parcel(&wire->stalled, parcel);
        tutti_fabric_release(op->region);
        parcel->bytes = op->bytes;
        if (!op->error)
            finish(parcel);
        return;
    }
    struct box *box = (struct box *)op, **list = op->sends ? &wire->free_outboxes : &wire->idle_inboxes;
    if (!op->sends)
        open_letter(wire, box);
    if (box->awaiting && !op->error)
        finish(box->awaiting);
    box->awaiting = NULL;
    box->next = *list;
    *list = box;
}

/* ---- Progress ---- */

static void post_inboxes(struct tutti_wire *wire)
{
    for (struct box *box; (box = wire->idle_inboxes); wire->idle_inboxes = box->next) {
        box->op = (struct tutti_fabric_op){ .region = wire->region,
                                            &box->envelope,
                                            sizeof box->envelope + sizeof box->text,
                                            .peer = wire->owner.rank };
        if (!start_op(wire, &box->op))
            return;
    }
}

static void answer_farewells(struct tutti_wire *wire)
{
    for (int rank = 0; rank < wire->owner.ranks && wire->free_outboxes; rank++) {
        struct correspondent *peer = &wire->peers[rank];
        if (!peer->is_owed_answer)
            continue;
        if (post(wire, rank, (struct envelope){ .purpose = FAREWELL_HEARD }) || peer->error ||
            tutti_now_ns() > peer->left_ns + ANSWER_NS) {
            peer->is_owed_answer = false;
            wire->answers_owed--;
        }
    }
}

static bool poll_locked(struct tutti_wire *wire)
{
    if (wire->is_halted)
        return false;
    struct tutti_fabric_op *done[POLLED_AT_ONCE];
    post_inboxes(wire);
    int count = tutti_fabric_poll(wire->fabric, done, POLLED_AT_ONCE);
    for (int i = 0; i < count; i++)
        complete(wire, done[i]);
    if (count)
        post_inboxes(wire);
    if (wire->answers_owed)
        answer_farewells(wire);
    struct tutti_parcel *parcel = wire->stalled;
    wire->stalled = NULL;
    for (struct tutti_parcel *next; parcel; parcel = next) {
        next = parcel->next;
        advance(wire, parcel);
    }
    return count > 0;
}

bool tutti_wire_poll(struct tutti_wire *wire)
{
    if (pthread_mutex_trylock(&wire->mutex) != 0)
        return false;
    bool has_moved = poll_locked(wire);
    pthread_mutex_unlock(&wire->mutex);
    return has_moved;
}

static void await_letter(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    struct correspondent *peer = &wire->peers[parcel->peer];
    struct early_letter **link = &peer->early;
    while (*link && !matches(parcel, &(*link)->envelope))
        link = &(*link)->next;
    struct early_letter *letter = *link;
    if (!letter) {
        push(&peer->waiting, parcel);
        return;
    }
    if (!(*link = letter->next))
        peer->early_end = link;
    hand_over(wire, parcel, &letter->envelope, letter->text);
    free(letter);
}

void tutti_wire_start(struct tutti_wire *wire, struct tutti_parcel *parcel)
{
    atomic_store_explicit(&parcel->is_done, false, memory_order_relaxed);
    parcel->step = parcel->sends != is_short(parcel) ? FOR_LETTER
                   : parcel->sends                   ? TO_POST_LETTER
                                                     : TO_START_OP;
    parcel->op.region = NULL;
    pthread_mutex_lock(&wire->mutex);
    if (!wire->is_halted)
        (parcel->step == FOR_LETTER ? await_letter : advance)(wire, parcel);
    pthread_mutex_unlock(&wire->mutex);
}

int tutti_wire_trouble(struct tutti_wire *wire, const struct tutti_parcel *parcel)
{
    const struct correspondent *peer = &wire->peers[parcel->peer];
    pthread_mutex_lock(&wire->mutex);
    int trouble = peer->error ? peer->error : !peer->is_known && parcel->step != FOR_LETTER ? EAGAIN : 0;
    pthread_mutex_unlock(&wire->mutex);
    return trouble;
}

/* ---- Its life ---- */

ncclResult_t tutti_wire_open(struct tutti_wire_owner owner, tutti_ip ip, struct tutti_fabric_card *own,
                             struct tutti_wire **opened)
{
    struct tutti_wire *wire = *opened = malloc(sizeof *wire);
    if (!wire)
        return TUTTI_FAIL_ERRNO(ENOMEM, "open an endpoint");
    *wire = (struct tutti_wire){ PTHREAD_MUTEX_INITIALIZER, owner,
                                 .boxes = calloc(INBOXES + OUTBOXES, sizeof *wire->boxes),
                                 .peers = calloc((size_t)owner.ranks, sizeof *wire->peers) };
    if (!wire->boxes || !wire->peers)
        return TUTTI_FAIL_ERRNO(ENOMEM, "open an endpoint");
    for (int rank = 0; rank < owner.ranks; rank++)
        wire->peers[rank].early_end = &wire->peers[rank].early;
    TUTTI_TRY(tutti_fabric_open(ip, owner.ranks, own, &wire->fabric));
    int error = tutti_fabric_register(wire->fabric, wire->boxes, (INBOXES + OUTBOXES) * sizeof *wire->boxes,
                                      &wire->region);
    if (error)
        return TUTTI_FAIL(ncclSystemError, "libfabric could not register memory: %s",
                          tutti_fabric_explain(error));
    for (int i = 0; i < INBOXES + OUTBOXES; i++) {
        struct box **list = i < INBOXES ? &wire->idle_inboxes : &wire->free_outboxes;
        wire->boxes[i].next = *list;
        *list = &wire->boxes[i];
    }
    post_inboxes(wire);
    return ncclSuccess;
}

/* Returns whether any peer has yet to answer. */
static bool bid_farewell(struct tutti_wire *wire, uint64_t waited_ns)
{
    bool is_waiting = false;
    for (int rank = 0; rank < wire->owner.ranks; rank++) {
        struct correspondent *peer = &wire->peers[rank];
        if (!peer->is_known || peer->has_left || peer->has_answered || peer->error)
            continue;
        is_waiting |= wire->owner.is_worth_awaiting(wire->owner.context, rank, waited_ns);
        if (peer->is_told || !wire->free_outboxes)
            continue;
        size_t bytes = wire->owner.write_farewell(wire->owner.context, rank, wire->free_outboxes->text);
        peer->has_left = bytes == 0;
        peer->is_told = bytes && post(wire, rank, (struct envelope){ .purpose = FAREWELL, .bytes = bytes });
    }
    return is_waiting;
}

void tutti_wire_depart(struct tutti_wire *wire)
{
    for (uint64_t started_ns = tutti_now_ns();; tutti_poll_pause(tutti_now_ns() - started_ns)) {
        pthread_mutex_lock(&wire->mutex);
        poll_locked(wire);
        bool is_waiting = !wire->is_halted && bid_farewell(wire, tutti_now_ns() - started_ns);
        pthread_mutex_unlock(&wire->mutex);
        if (!is_waiting)
            return;
    }
}

void tutti_wire_halt(struct tutti_wire *wire)
{
    pthread_mutex_lock(&wire->mutex);
    if (wire->fabric)
        tutti_fabric_halt(wire->fabric);
    struct tutti_parcel *const lists[] = { wire->stalled, wire->moving };
    for (size_t i = 0; i < TUTTI_COUNT_OF(lists); i++)
        for (const struct tutti_parcel *parcel = lists[i]; parcel; parcel = parcel->next)
            tutti_fabric_release(parcel->op.region);
    wire->stalled = wire->moving = NULL;
    wire->is_halted = true;
    pthread_mutex_unlock(&wire->mutex);
}

void tutti_wire_close(struct tutti_wire *wire)
{
    tutti_wire_halt(wire);
    tutti_fabric_release(wire->region);
    if (wire->fabric)
        tutti_fabric_close(wire->fabric);
    for (int rank = 0; wire->peers && rank < wire->owner.ranks; rank++) {
        for (struct early_letter *letter = wire->peers[rank].early, *next; letter; letter = next) {
            next = letter->next;
            free(letter);
        }
    }
    free(wire->boxes);
    free(wire->peers);
    free(wire);
}
