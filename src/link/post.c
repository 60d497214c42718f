#include "link/post.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "link/key.h"

/* Letters take inboxes in turn, so long ones stay in the cache only if there are few. But an endpoint that
 * runs out of them stops reading, which costs more than a short letter does. */
enum { LEAST_INBOXES = 16, BUSY_INBOXES = 128, SHORT_LETTER_BYTES = 4 << 10 };
enum { POLLED_AT_ONCE = BUSY_INBOXES + TUTTI_MOST_OUTBOXES };

struct head {
    uint64_t secret[2], drawer;
    struct tutti_envelope envelope;
};

struct box {
    struct tutti_network_op op;
    void *region;
    struct box *next, *next_made;
    /* Of a letter that is on its way out, until its drawer is detached. */
    struct tutti_drawer *drawer;
    int peer;
    atomic_bool *has_gone;

    struct head head;
    char text[TUTTI_LETTER_BYTES];
};

struct tutti_post {
    pthread_mutex_t mutex;
    atomic_int users;
    uint64_t secret[2];
    const struct tutti_network *network;
    struct tutti_endpoint *endpoint;
    struct box *boxes, *free_outboxes, *idle_inboxes;
    int inboxes, open_inboxes, wanted_inboxes; /* in all, at the endpoint, and to be there */
    struct tutti_drawer *drawers;
};

static void shelve(struct box **list, struct box *box)
{
    box->next = *list;
    *list = box;
}

/* Gives an error of the network. */
static int add_box(struct tutti_post *post, struct box **list)
{
    struct box *box = malloc(sizeof *box);
    int error =
        box ? tutti_region_add(post->network, post->endpoint, box, sizeof *box, &box->region) : ENOMEM;
    if (error) {
        free(box);
        return error;
    }
    box->drawer = NULL;
    box->next_made = post->boxes;
    post->boxes = box;
    shelve(list, box);
    return 0;
}

/* ---- Outward ---- */

static int send_locked(struct tutti_post *post, const struct tutti_postal_address *address, struct head head,
                       const void *text)
{
    int error = post->network->introduce(post->endpoint, address->number, &address->card);
    if (error || (!post->free_outboxes && (error = add_box(post, &post->free_outboxes))))
        return error;
    struct box *box = post->free_outboxes;
    box->head = head;
    box->op = (struct tutti_network_op){ .region = box->region,
                                         &box->head,
                                         sizeof head + head.envelope.bytes,
                                         .peer = address->number,
                                         .sends = true,
                                         .tail = text,
                                         head.envelope.bytes };
    return post->network->start(post->endpoint, &box->op);
}

bool tutti_drawer_send(struct tutti_drawer *drawer, int peer, const struct tutti_postal_address *address,
                       struct tutti_envelope envelope, const void *text, atomic_bool *has_gone)
{
    struct tutti_post *post = drawer->post;
    struct head head = { { post->secret[0], post->secret[1] }, drawer->name, envelope };
    pthread_mutex_lock(&post->mutex);
    int error = drawer->outboxes < TUTTI_MOST_OUTBOXES ? send_locked(post, address, head, text) : EAGAIN;
    if (!error) {
        struct box *box = post->free_outboxes;
        post->free_outboxes = box->next;
        box->drawer = drawer, box->peer = peer, box->has_gone = has_gone;
        drawer->outboxes++;
    }
    pthread_mutex_unlock(&post->mutex);
    if (!error)
        tutti_drawer_note_success(drawer, peer);
    else if (error != EAGAIN)
        tutti_drawer_note_error(drawer, peer, error);
    return !error;
}

int tutti_drawer_error_of(const struct tutti_drawer *drawer, int peer,
                          const struct tutti_postal_address *address)
{
    struct tutti_post *post = drawer->post;
    int error = drawer->errors[peer];
    pthread_mutex_lock(&post->mutex);
    if (!error && post->network->error_of)
        error = post->network->error_of(post->endpoint, address->number);
    pthread_mutex_unlock(&post->mutex);
    return error;
}

static void free_outbox(struct tutti_post *post, struct box *box)
{
    if (box->drawer) {
        box->drawer->outboxes--;
        if (box->op.error)
            tutti_drawer_note_error(box->drawer, box->peer, box->op.error);
        else if (box->has_gone)
            atomic_store_explicit(box->has_gone, true, memory_order_release);
    }
    box->drawer = NULL;
    shelve(&post->free_outboxes, box);
}

/* ---- Inward ---- */

static void post_inboxes(struct tutti_post *post)
{
    for (struct box *box; post->open_inboxes < post->wanted_inboxes && (box = post->idle_inboxes);
         post->open_inboxes++) {
        box->op = (struct tutti_network_op){ .region = box->region,
                                             &box->head,
                                             sizeof box->head + sizeof box->text };
        if (post->network->start(post->endpoint, &box->op))
            return;
        post->idle_inboxes = box->next;
    }
}

/* Gives an error of the network. */
static int want_inboxes(struct tutti_post *post, int count)
{
    post->wanted_inboxes = count;
    for (; post->inboxes < count; post->inboxes++) {
        int error = add_box(post, &post->idle_inboxes);
        if (error)
            return error;
    }
    return 0;
}

static void note_filled(struct tutti_post *post, const struct box *box)
{
    post->open_inboxes--;
    if (box->op.bytes > SHORT_LETTER_BYTES)
        want_inboxes(post, LEAST_INBOXES);
    else if (post->open_inboxes == 0)
        want_inboxes(post, (int)tutti_min(2 * (size_t)post->wanted_inboxes, BUSY_INBOXES));
}

/* NULL for a letter that is to be dropped. */
static struct tutti_drawer *addressee_of(const struct tutti_post *post, const struct box *box)
{
    const struct head *head = &box->head;
    if (box->op.error || box->op.bytes < sizeof *head || !tutti_secret_equal(head->secret, post->secret) ||
        head->envelope.bytes != box->op.bytes - sizeof *head)
        return NULL;
    struct tutti_drawer *drawer = post->drawers;
    while (drawer && drawer->name != head->drawer)
        drawer = drawer->next;
    return drawer && head->envelope.sender >= 0 && head->envelope.sender < drawer->peers ? drawer : NULL;
}

struct tutti_kept_letter *tutti_drawer_keep(const struct tutti_drawer *drawer,
                                            const struct tutti_envelope *envelope, const char *text)
{
    struct tutti_kept_letter *letter = malloc(sizeof *letter + envelope->bytes);
    if (!letter) {
        tutti_drawer_note_error(drawer, envelope->sender, ENOMEM);
        return NULL;
    }
    *letter = (struct tutti_kept_letter){ NULL, *envelope };
    memcpy(letter->text, text, envelope->bytes);
    return letter;
}

static void hold(struct tutti_drawer *drawer, const struct box *box)
{
    struct tutti_kept_letter *letter = tutti_drawer_keep(drawer, &box->head.envelope, box->text);
    if (!letter)
        return;
    if (drawer->held)
        drawer->last_held->next = letter;
    else
        drawer->held = letter;
    drawer->last_held = letter;
}

/* Leaves the inboxes that are for `drawer` in `own`, and counts them. */
static int sort(struct tutti_drawer *drawer, struct tutti_network_op *const *done, int count,
                struct box **own)
{
    struct tutti_post *post = drawer->post;
    int owned = 0;
    for (int i = 0; i < count; i++) {
        struct box *box = (struct box *)done[i];
        if (box->op.sends) {
            free_outbox(post, box);
            continue;
        }
        note_filled(post, box);
        struct tutti_drawer *addressee = addressee_of(post, box);
        if (addressee == drawer) {
            own[owned++] = box;
        } else {
            if (addressee)
                hold(addressee, box);
            shelve(&post->idle_inboxes, box);
        }
    }
    return owned;
}

bool tutti_drawer_poll(struct tutti_drawer *drawer, bool insists)
{
    struct tutti_post *post = drawer->post;
    if (insists || drawer->held)
        pthread_mutex_lock(&post->mutex);
    else if (pthread_mutex_trylock(&post->mutex) != 0)
        return false;
    struct tutti_network_op *done[POLLED_AT_ONCE];
    struct box *own[POLLED_AT_ONCE];
    post_inboxes(post);
    int count = post->network->poll(post->endpoint, done, POLLED_AT_ONCE),
        owned = sort(drawer, done, count, own);
    /* Senders that have stopped halfway through a letter may hold all the inboxes. */
    if (!count && post->network->is_starved && post->network->is_starved(post->endpoint))
        want_inboxes(post, post->open_inboxes + 1);
    struct tutti_kept_letter *held = drawer->held ? atomic_exchange(&drawer->held, NULL) : NULL;
    pthread_mutex_unlock(&post->mutex);

    bool has_moved = count || held;
    for (struct tutti_kept_letter *next; held; held = next) {
        next = held->next;
        drawer->open_letter(drawer, &held->envelope, held->text);
        free(held);
    }
    if (!owned)
        return has_moved;
    for (int i = 0; i < owned; i++)
        drawer->open_letter(drawer, &own[i]->head.envelope, own[i]->text);
    pthread_mutex_lock(&post->mutex);
    for (int i = 0; i < owned; i++)
        shelve(&post->idle_inboxes, own[i]);
    post_inboxes(post);
    pthread_mutex_unlock(&post->mutex);
    return true;
}

/* ---- Lives ---- */

static ncclResult_t furnish(struct tutti_post *post)
{
    int error = want_inboxes(post, LEAST_INBOXES);
    if (error)
        return TUTTI_FAIL(ncclSystemError, "could not make room for messages from other machines: %s",
                          post->network->explain(error));
    post_inboxes(post);
    return ncclSuccess;
}

ncclResult_t tutti_post_open(const struct tutti_network *network, struct tutti_endpoint_place place,
                             const uint64_t secret[2], struct tutti_endpoint_card *own,
                             struct tutti_post **opened)
{
    struct tutti_post *post = malloc(sizeof *post);
    if (!post)
        return TUTTI_FAIL_ERRNO(ENOMEM, "open an endpoint");
    *post = (struct tutti_post){ PTHREAD_MUTEX_INITIALIZER, 1, .secret = { secret[0], secret[1] }, network };
    ncclResult_t result = network->open(place, own, &post->endpoint) ? ncclSystemError : furnish(post);
    if (result == ncclSuccess)
        *opened = post;
    else
        tutti_post_release(post);
    return result;
}

void tutti_post_retain(struct tutti_post *post)
{
    post->users++;
}

void tutti_post_release(struct tutti_post *post)
{
    if (--post->users)
        return;
    if (post->endpoint)
        post->network->halt(post->endpoint);
    for (struct box *box = post->boxes, *next; box; box = next) {
        next = box->next_made;
        tutti_region_release(post->network, box->region);
        free(box);
    }
    if (post->endpoint)
        post->network->close(post->endpoint);
    free(post);
}

void tutti_drawer_attach(struct tutti_drawer *drawer, struct tutti_post *post)
{
    tutti_post_retain(drawer->post = post);
    pthread_mutex_lock(&post->mutex);
    drawer->next = post->drawers;
    post->drawers = drawer;
    pthread_mutex_unlock(&post->mutex);
}

void tutti_drawer_detach(struct tutti_drawer *drawer)
{
    struct tutti_post *post = drawer->post;
    pthread_mutex_lock(&post->mutex);
    struct tutti_drawer **link = &post->drawers;
    while (*link != drawer)
        link = &(*link)->next;
    *link = drawer->next;
    for (struct box *box = post->boxes; box && drawer->outboxes; box = box->next_made)
        box->drawer = box->drawer == drawer ? NULL : box->drawer;
    pthread_mutex_unlock(&post->mutex);

    for (struct tutti_kept_letter *letter = drawer->held, *next; letter; letter = next) {
        next = letter->next;
        free(letter);
    }
    drawer->post = NULL;
    tutti_post_release(post);
}
