/* Endpoints on plain TCP, in this process and on loopback. */
#include <errno.h>
#include <tutti_test.h>
#include <unistd.h>

#include "link/tcp_parts.h"

enum { ENDS = 3, MOST_BYTES = 1 << 18 };
static const uint64_t SURE_NS = 10 * TUTTI_SECOND_NS;

struct message {
    struct tutti_network_op op;
    bool is_done;
    unsigned char data[MOST_BYTES];
};

static struct tutti_endpoint *ends[ENDS];
static struct tutti_endpoint_card cards[ENDS];

static void ends_open(void)
{
    for (int i = 0; i < ENDS; i++)
        TUTTI_ASSERT_EQ(tutti_tcp.open((struct tutti_endpoint_place){ tutti_ip_loopback(), i, ENDS },
                                       &cards[i], &ends[i]),
                        0);
    for (int i = 0; i < ENDS * ENDS; i++)
        TUTTI_ASSERT_EQ(tutti_tcp.introduce(ends[i / ENDS], i % ENDS, &cards[i % ENDS]), 0);
}

static void end_close(int end)
{
    if (ends[end])
        tutti_tcp.close(ends[end]);
    ends[end] = NULL;
}

static void ends_close(void)
{
    for (int i = 0; i < ENDS; i++)
        end_close(i);
}

static void end_poll(int end)
{
    struct tutti_network_op *done[4];
    for (int i = 0, count = ends[end] ? tutti_tcp.poll(ends[end], done, 4) : 0; i < count; i++)
        ((struct message *)done[i])->is_done = true;
}

#define POLL_UNTIL(condition)                                          \
    for (uint64_t end_ns_ = tutti_now_ns() + SURE_NS; !(condition);) { \
        TUTTI_ASSERT(tutti_now_ns() < end_ns_);                        \
        for (int end_ = 0; end_ < ENDS; end_++)                        \
            end_poll(end_);                                            \
    }

static int message_start(struct message *message, int end, struct tutti_network_op op)
{
    message->op = op, message->op.buffer = message->data;
    message->is_done = false;
    return tutti_tcp.start(ends[end], &message->op);
}

static int send_byte(struct message *message, int from, int to)
{
    message->data[0] = (unsigned char)(from + 1);
    return message_start(message, from, (struct tutti_network_op){ .bytes = 1, .peer = to, .sends = true });
}

static struct message sent, received;

static void expect_byte(int from, int at)
{
    TUTTI_ASSERT_EQ(message_start(&received, at, (struct tutti_network_op){ .bytes = MOST_BYTES }), 0);
    POLL_UNTIL(received.is_done && sent.is_done);
    TUTTI_ASSERT(!received.op.error && received.op.bytes == 1 && received.data[0] == from + 1);
}

static void pass_byte(int from, int to)
{
    POLL_UNTIL(send_byte(&sent, from, to) == 0);
    expect_byte(from, to);
}

static struct tutti_tcp_endpoint *parts_of(int end)
{
    return (struct tutti_tcp_endpoint *)ends[end];
}

static int connection_count(int end)
{
    int count = 0;
    for (const struct tutti_tcp_connection *each = parts_of(end)->connections; each; each = each->next)
        count++;
    return count;
}

static uint64_t draw(uint64_t *state, uint64_t bound)
{
    return ((*state = tutti_hash_chain(*state, 0x5eed)) >> 16) % bound;
}

static unsigned char byte_of(uint64_t number, size_t place)
{
    return (unsigned char)(tutti_hash_chain(number, place) >> 32);
}

/* Small socket buffers cut messages anywhere, and a single receive for letters starves the connection. Tails
 * are spoilt as soon as their send has started. */
TUTTI_TEST(Tcp, CarriesRandomMessagesWholeAndInOrder)
{
    enum { COUNT = 200 };
    static struct message sends[COUNT], receives[COUNT];
    static unsigned char tail[MOST_BYTES];
    uint64_t state = tutti_test_seed();
    ends_open();
    pass_byte(0, 1);
    setsockopt(parts_of(0)->peers[1].connection->socket, SOL_SOCKET, SO_SNDBUF, &(int){ 1 << 16 },
               sizeof(int));
    for (uint64_t i = 0; i < COUNT; i++) {
        size_t bytes = draw(&state, UINT64_C(1) << draw(&state, 19)), tail_bytes = draw(&state, bytes + 1);
        struct tutti_network_op op = { .bytes = MOST_BYTES, .tag = i, .is_tagged = draw(&state, 3) == 0 };
        if ((receives[i].op = op).is_tagged)
            TUTTI_ASSERT_EQ(message_start(&receives[i], 1, op), 0);
        for (size_t place = 0; place < bytes; place++)
            *(place < bytes - tail_bytes ? &sends[i].data[place] : &tail[place + tail_bytes - bytes]) =
                byte_of(i, place);
        op.bytes = bytes, op.peer = 1, op.sends = true, op.tail = tail, op.tail_bytes = tail_bytes;
        TUTTI_ASSERT_EQ(message_start(&sends[i], 0, op), 0);
        memset(tail, 0, tail_bytes);
        end_poll((int)draw(&state, ENDS));
    }
    for (uint64_t i = 0; i < COUNT; i++) {
        if (!receives[i].op.is_tagged)
            TUTTI_ASSERT_EQ(message_start(&receives[i], 1, receives[i].op), 0);
        POLL_UNTIL(receives[i].is_done && sends[i].is_done);
        TUTTI_ASSERT(!receives[i].op.error && !sends[i].op.error);
        TUTTI_ASSERT_EQ(receives[i].op.bytes, sends[i].op.bytes);
        for (size_t place = 0; place < sends[i].op.bytes; place++)
            TUTTI_ASSERT_EQ(receives[i].data[place], byte_of(i, place));
    }
    ends_close();
}

TUTTI_TEST(Tcp, KeepsOneOfTwoCallsThatCross)
{
    uint64_t state = tutti_test_seed();
    for (int turn = 0; turn < 100; turn++) {
        static struct message first[2];
        bool has_started[2] = { false, false };
        ends_open();
        for (uint64_t end_ns = tutti_now_ns() + SURE_NS; !has_started[0] || !has_started[1];) {
            TUTTI_ASSERT(tutti_now_ns() < end_ns);
            int end = (int)draw(&state, 2);
            if (!has_started[end] && draw(&state, 2))
                has_started[end] = send_byte(&first[end], end, 1 - end) == 0;
            else
                end_poll(end);
        }
        sent.is_done = true;
        expect_byte(0, 1);
        expect_byte(1, 0);
        POLL_UNTIL(connection_count(0) == 1 && connection_count(1) == 1);
        ends_close();
    }
}

static int stranger_call(int end, const void *words, size_t bytes)
{
    union tutti_sockaddr there = tutti_address_expand(parts_of(end)->name.address);
    int stranger = socket(there.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    TUTTI_ASSERT_EQ(connect(stranger, &there.any, sizeof there), 0);
    TUTTI_ASSERT_EQ(send(stranger, words, bytes, 0), (ssize_t)bytes);
    return stranger;
}

static bool is_turned_away(int stranger)
{
    ssize_t got = recv(stranger, &(char){ 0 }, 1, MSG_DONTWAIT);
    TUTTI_ASSERT(got <= 0);
    return got == 0 || errno != EAGAIN;
}

TUTTI_TEST(Tcp, TurnsStrangersAwayAndStillAdmitsPeers)
{
    ends_open();
    pass_byte(2, 0);
    const uint64_t *token = parts_of(0)->name.token;
    /* A wrong token, a number that no peer has, and that of one which is connected. */
    const uint64_t hellos[][3] = { { token[0], token[1] ^ 1, 1 },
                                   { token[0], token[1], ENDS },
                                   { token[0], token[1], 2 } };
    for (size_t i = 0; i < TUTTI_COUNT_OF(hellos); i++) {
        int stranger = stranger_call(0, hellos[i], sizeof *hellos);
        POLL_UNTIL(is_turned_away(stranger));
        close(stranger);
    }
    int silent[100];
    for (size_t i = 0; i < TUTTI_COUNT_OF(silent); i++)
        silent[i] = stranger_call(0, token, i % 16);
    pass_byte(1, 0);
    pass_byte(2, 0);
    TUTTI_ASSERT(connection_count(0) < 50);
    for (size_t i = 0; i < TUTTI_COUNT_OF(silent); i++)
        close(silent[i]);
    POLL_UNTIL(connection_count(0) == 2);
    ends_close();
}

TUTTI_TEST(Tcp, DeliversWhatCameBeforeALossAndFailsTheRest)
{
    static struct message awaited, refused;
    ends_open();
    pass_byte(0, 1);
    TUTTI_ASSERT_EQ(message_start(&awaited, 1, (struct tutti_network_op){ .bytes = 1, .is_tagged = true }),
                    0);
    POLL_UNTIL(send_byte(&sent, 0, 1) == 0);
    POLL_UNTIL(sent.is_done);
    end_close(0);
    /* The first of these is answered by a reset. */
    for (int error = 0; !error;) {
        error = send_byte(&refused, 1, 0);
        POLL_UNTIL(error || refused.is_done);
    }
    expect_byte(0, 1);
    POLL_UNTIL(awaited.is_done);
    TUTTI_ASSERT(awaited.op.error);
    int error = send_byte(&refused, 1, 0);
    TUTTI_ASSERT(error && error != EAGAIN);
    pass_byte(1, 2);
    ends_close();
}

TUTTI_TEST(Tcp, NeverOverrunsAReceive)
{
    ends_open();
    pass_byte(0, 1);
    received.data[8] = 0;
    memset(sent.data, 1, 9);
    TUTTI_ASSERT_EQ(message_start(&received, 1, (struct tutti_network_op){ .bytes = 8 }), 0);
    TUTTI_ASSERT_EQ(
        message_start(&sent, 0, (struct tutti_network_op){ .bytes = 9, .peer = 1, .sends = true }), 0);
    POLL_UNTIL(received.is_done);
    TUTTI_ASSERT(received.op.error == EPROTO && received.data[8] == 0);
    ends_close();
}
