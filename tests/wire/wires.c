/* Two posts in this process, on loopback, and wires between them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <tutti_test.h>
#include <unistd.h>

#include "link/tcp_parts.h"
#include "link/wire.h"

enum { MOST_POSTS = 40, SHORT = 1, LONG = 2 * TUTTI_LETTER_BYTES };
static const uint64_t SURE_NS = 10 * TUTTI_SECOND_NS, BRIEF_NS = 300 * TUTTI_MS_NS;

struct posts {
    const struct tutti_network *network;
    struct tutti_post *ends[2];
    struct tutti_postal_address addresses[2];
    bool are_gone;
};

struct wires {
    struct tutti_wire *ends[2];
};

/* From rank 0 to rank 1. */
struct shipment {
    struct tutti_parcel parcels[2];
    char data[2][LONG];
};

static const struct tutti_postal_address *address_of(void *posts, int peer)
{
    return &((struct posts *)posts)->addresses[peer];
}

static bool is_gone(void *posts, int peer)
{
    (void)peer;
    return ((struct posts *)posts)->are_gone;
}

static bool is_worth_awaiting(void *posts, int peer, uint64_t waited_ns)
{
    (void)posts, (void)peer;
    return waited_ns < SURE_NS;
}

/* Rank 0's secret differs from rank 1's in `wrong_bits`. */
static void posts_open(struct posts *posts, uint64_t wrong_bits)
{
    posts->are_gone = false;
    TUTTI_ASSERT_OK(tutti_network_choose(&posts->network));
    for (int rank = 0; rank < 2; rank++) {
        posts->addresses[rank].number = rank;
        TUTTI_ASSERT_OK(tutti_post_open(
            posts->network, (struct tutti_endpoint_place){ tutti_ip_loopback(), rank, MOST_POSTS },
            (uint64_t[]){ 5, rank ? 7 : 7 ^ wrong_bits }, &posts->addresses[rank].card, &posts->ends[rank]));
    }
}

static void posts_release(const struct posts *posts)
{
    tutti_post_release(posts->ends[0]);
    tutti_post_release(posts->ends[1]);
}

static struct wires wires_open(struct posts *posts, uint64_t name)
{
    struct wires wires;
    for (int rank = 0; rank < 2; rank++) {
        struct tutti_wire_owner owner = { rank,
                                          2,
                                          name,
                                          posts->network,
                                          tutti_ip_loopback(),
                                          posts,
                                          address_of,
                                          is_gone,
                                          .is_worth_awaiting = is_worth_awaiting };
        TUTTI_ASSERT((wires.ends[rank] = tutti_wire_open(owner, posts->ends[rank])));
    }
    return wires;
}

static void wires_close(struct wires wires)
{
    tutti_wire_close(wires.ends[0]);
    tutti_wire_close(wires.ends[1]);
}

static void shipment_start(struct shipment *shipment, struct wires wires, uint64_t tag, size_t bytes,
                           char value)
{
    for (int rank = 0; rank < 2; rank++) {
        memset(shipment->data[rank], rank ? 0 : value, bytes);
        shipment->parcels[rank] =
            (struct tutti_parcel){ 1 - rank, tag, bytes, bytes, .sends = rank == 0, shipment->data[rank] };
        tutti_wire_start(wires.ends[rank], &shipment->parcels[rank]);
    }
}

static bool await_parcel(struct wires polled, const struct tutti_parcel *parcel, uint64_t patience_ns)
{
    for (uint64_t end_ns = tutti_now_ns() + patience_ns;
         tutti_now_ns() < end_ns && !tutti_parcel_is_done(parcel);) {
        tutti_wire_poll(polled.ends[0]);
        tutti_wire_poll(polled.ends[1]);
    }
    return tutti_parcel_is_done(parcel);
}

/* The last byte that rank 1 has got. */
static char shipment_await(struct shipment *shipment, struct wires polled, uint64_t patience_ns)
{
    if (await_parcel(polled, &shipment->parcels[1], patience_ns))
        TUTTI_ASSERT(await_parcel(polled, &shipment->parcels[0], SURE_NS));
    return shipment->data[1][shipment->parcels[1].room_bytes - 1];
}

static struct shipment first, second;

static void wires_connect(struct wires wires)
{
    shipment_start(&first, wires, UINT32_MAX, SHORT, 'a');
    TUTTI_ASSERT_EQ(shipment_await(&first, wires, SURE_NS), 'a');
}

TUTTI_TEST(Wire, CarriesNothingWithoutTheSecret)
{
    for (int turn = 0; turn < 4; turn++) {
        bool is_wrong = turn % 2;
        struct posts posts;
        posts_open(&posts, (uint64_t)is_wrong << 63);
        struct wires wires = wires_open(&posts, 1);
        shipment_start(&first, wires, 9, turn < 2 ? SHORT : LONG, 'a');
        TUTTI_ASSERT_EQ(shipment_await(&first, wires, is_wrong ? BRIEF_NS : SURE_NS), is_wrong ? 0 : 'a');
        wires_close(wires);
        posts_release(&posts);
    }
}

/* The first pair's letters come while only the second is polled. */
TUTTI_TEST(Wire, KeepsItsParcelsApartFromAnotherOnItsPost)
{
    struct posts posts;
    posts_open(&posts, 0);
    struct wires one = wires_open(&posts, 1), other = wires_open(&posts, 2);
    posts_release(&posts);
    for (uint64_t tag = 0; tag < 6; tag++) {
        size_t bytes = tag % 2 ? LONG : SHORT;
        shipment_start(&first, one, tag, bytes, 'a');
        shipment_start(&second, other, tag, bytes, 'b');
        TUTTI_ASSERT_EQ(shipment_await(&second, other, SURE_NS), 'b');
        TUTTI_ASSERT(!tutti_parcel_is_done(&first.parcels[1]));
        TUTTI_ASSERT_EQ(shipment_await(&first, one, SURE_NS), 'a');
    }
    wires_close(one);
    wires_close(other);
}

/* Only rank 1 is polled, so nothing leaves but by a full bundle or the release. */
TUTTI_TEST(Wire, ThatIsHeldBundlesShortParcelsUntilItsRelease)
{
    enum { COUNT = 60 };
    static struct shipment shipments[COUNT];
    struct posts posts;
    posts_open(&posts, 0);
    struct wires wires = wires_open(&posts, 1), receiver = { { wires.ends[1], wires.ends[1] } };
    wires_connect(wires);

    tutti_wire_hold(wires.ends[0]);
    for (uint64_t tag = 0; tag < COUNT; tag++) {
        size_t bytes = 1 + tutti_test_seed() * (COUNT - 1 - tag) * 7919 % 2500;
        shipment_start(&shipments[tag], wires, tag, bytes, (char)(tag + 1));
        TUTTI_ASSERT(tutti_parcel_is_done(&shipments[tag].parcels[0]));
    }
    TUTTI_ASSERT_EQ(shipment_await(&shipments[COUNT - 1], receiver, BRIEF_NS / 10), 0);
    tutti_wire_release(wires.ends[0]);
    for (int tag = COUNT - 1; tag >= 0; tag--) {
        TUTTI_ASSERT_EQ(shipment_await(&shipments[tag], receiver, SURE_NS), tag + 1);
        TUTTI_ASSERT_EQ(shipments[tag].data[1][0], tag + 1);
    }
    wires_close(wires);
    posts_release(&posts);
}

/* Rank 0 is never polled, so its outboxes run out, and a full bundle has to wait for one. */
TUTTI_TEST(Wire, ThatIsReleasedSendsABundleThatHadNoRoom)
{
    enum { COUNT = 64 };
    static struct shipment shipments[COUNT];
    struct posts posts;
    posts_open(&posts, 0);
    struct wires wires = wires_open(&posts, 1), receiver = { { wires.ends[1], wires.ends[1] } };
    wires_connect(wires);
    for (int tag = 0; tag < TUTTI_MOST_OUTBOXES; tag++)
        shipment_start(&shipments[tag], wires, (uint64_t)tag, SHORT, 'a');

    tutti_wire_hold(wires.ends[0]);
    int tag = TUTTI_MOST_OUTBOXES - 1;
    do {
        TUTTI_ASSERT(++tag < COUNT);
        shipment_start(&shipments[tag], wires, (uint64_t)tag, TUTTI_NOTE_BYTES / 3, 'b');
    } while (tutti_parcel_is_done(&shipments[tag].parcels[0]));
    tutti_wire_release(wires.ends[0]);
    TUTTI_ASSERT_EQ(shipment_await(&shipments[tag - 1], receiver, 10 * BRIEF_NS), 'b');
    wires_close(wires);
    posts_release(&posts);
}

/* Each stopped peer is a socket that has introduced itself and sent the header of a letter. */
TUTTI_TEST_ISOLATED(Tcp, LettersPassThoseThatHaveStoppedHalfway, .env = { "NCCL_NET=Socket" })
{
    struct posts posts;
    int stopped[MOST_POSTS - 2];
    posts_open(&posts, 0);
    struct wires wires = wires_open(&posts, 1);
    struct tutti_tcp_name name;
    memcpy(&name, posts.addresses[1].card.name, sizeof name);
    union tutti_sockaddr there = tutti_address_expand(name.address);
    for (size_t i = 0; i < TUTTI_COUNT_OF(stopped); i++) {
        uint64_t words[] = { name.token[0], name.token[1], 2 + i, 0, 1000 };
        stopped[i] = socket(there.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        TUTTI_ASSERT_EQ(connect(stopped[i], &there.any, sizeof there), 0);
        TUTTI_ASSERT_EQ(send(stopped[i], words, sizeof words, 0), (ssize_t)sizeof words);
    }
    wires_connect(wires);
    for (size_t i = 0; i < TUTTI_COUNT_OF(stopped); i++)
        close(stopped[i]);
    wires_close(wires);
    posts_release(&posts);
}

TUTTI_TEST(Wire, GivesUpADispatchToAPeerThatIsGone)
{
    struct posts posts;
    posts_open(&posts, 0);
    struct wires wires = wires_open(&posts, 1);
    posts_release(&posts);
    tutti_wire_close(wires.ends[1]);
    struct tutti_parcel parcel = { 1, .bytes = SHORT, .data = first.data[0] };
    tutti_wire_dispatch(wires.ends[0], &parcel);
    posts.are_gone = true;
    tutti_wire_poll(wires.ends[0]);
    TUTTI_ASSERT(tutti_wire_dispatch(wires.ends[0], &parcel));
    tutti_wire_close(wires.ends[0]);
}

TUTTI_TEST(Wire, SaysWhyItHasNoEndpointForFreight, .quiet = true)
{
    struct posts posts;
    posts_open(&posts, 0);
    struct wires wires = wires_open(&posts, 1);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    TUTTI_ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);
    shipment_start(&first, wires, 0, LONG, 'a');
    setrlimit(RLIMIT_NOFILE, &usual);
    TUTTI_ASSERT_EQ(tutti_wire_trouble(wires.ends[1], &first.parcels[1], SURE_NS), EMFILE);
    wires_close(wires);
    posts_release(&posts);
}

TUTTI_TEST(Wire, ThatHaltsGivesItsBuffersBackAndLeavesAnotherAlone)
{
    struct posts posts;
    posts_open(&posts, 0);
    struct wires other = wires_open(&posts, 1);
    for (uint64_t turn = 0; turn < 4; turn++) {
        struct wires halted = wires_open(&posts, 2 + turn);
        shipment_start(&first, halted, 0, LONG, 'a');
        TUTTI_ASSERT_EQ(shipment_await(&first, halted, SURE_NS), 'a');
        shipment_start(&first, halted, 1, turn % 2 ? LONG : SHORT, 'a');
        tutti_wire_halt(halted.ends[1]);
        shipment_start(&second, other, turn, turn / 2 ? LONG : SHORT, 'b');
        TUTTI_ASSERT_EQ(shipment_await(&second, other, SURE_NS), 'b');
        TUTTI_ASSERT_EQ(shipment_await(&first, halted, BRIEF_NS / 10), 0);
        wires_close(halted);
    }
    wires_close(other);
    posts_release(&posts);
}

/* This provider then fetches a long letter from its sender, and completes the farewell behind it first. */
TUTTI_TEST_ISOLATED(Fabric, DepartsOnlyOnceItsLettersHaveArrived,
                    .env = { "FI_PROVIDER=tcp;ofi_rxm", "FI_OFI_RXM_SAR_LIMIT=1024" })
{
    struct posts posts;
    posts_open(&posts, 0);
    struct wires wires = wires_open(&posts, 1);
    wires_connect(wires);
    shipment_start(&first, wires, 1, TUTTI_NOTE_BYTES, 'b');
    for (uint64_t started_ns = tutti_now_ns();
         !tutti_wire_depart(wires.ends[0], tutti_now_ns() - started_ns);)
        tutti_wire_poll(wires.ends[1]);
    TUTTI_ASSERT(tutti_parcel_is_done(&first.parcels[1]));
    wires_close(wires);
    posts_release(&posts);
}
