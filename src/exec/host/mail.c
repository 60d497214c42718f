#include "exec/host/mail.h"

#include <inttypes.h>

bool tutti_mail_init(struct tutti_mail *mail, struct tutti_team *team, char *area, tutti_fold_fn copy,
                     size_t cached_bytes)
{
    if (team->remote && !TUTTI_ARENA_ZEROS(&team->arena, mail->distant, 2 * team->size))
        return false;
    for (int i = 0; team->remote && i < 2 * team->size; i++)
        mail->distant[i].lane.purpose = TUTTI_LANE_FOR_MAIL;
    return tutti_channels_init(&mail->channels, team, area, copy, cached_bytes, false);
}

/* NULL for a peer on this machine. */
static struct tutti_mail_lane *lane_of(const struct tutti_mail *mail, int peer, enum tutti_kind kind)
{
    return mail->distant && tutti_team_is_remote(mail->channels.team, peer)
               ? &mail->distant[2 * peer + (kind == TUTTI_RECV)]
               : NULL;
}

static enum tutti_progress carry(struct tutti_mail *mail, int peer, enum tutti_kind kind, const void *data,
                                 size_t bytes)
{
    struct tutti_team *team = mail->channels.team;
    struct tutti_distant_lane *lane = &lane_of(mail, peer, kind)->lane;
    enum tutti_progress progress =
        tutti_distant_move(lane, &(struct tutti_distant_message){ team, peer, kind == TUTTI_SEND,
                                                                  (char *)data, bytes, .label = bytes });
    if (progress == TUTTI_FAILED)
        tutti_team_fail(team, ncclInternalError,
                        "rank %d expected %zu bytes of a tagged message from rank %d, but %" PRIu64 " came",
                        team->rank, bytes, peer, lane->first.label);
    return progress;
}

static bool carry_label(struct tutti_mail *mail, int peer, enum tutti_kind kind)
{
    struct tutti_mail_lane *lane = lane_of(mail, peer, kind);
    if (!lane->is_past_label)
        lane->is_past_label = carry(mail, peer, kind, &lane->label, sizeof lane->label) == TUTTI_DONE;
    return lane->is_past_label;
}

static enum tutti_progress carry_rest(struct tutti_mail *mail, int peer, enum tutti_kind kind,
                                      const void *data, size_t bytes)
{
    enum tutti_progress progress = bytes ? carry(mail, peer, kind, data, bytes) : TUTTI_DONE;
    lane_of(mail, peer, kind)->is_past_label = progress != TUTTI_DONE;
    return progress;
}

enum tutti_progress tutti_mail_put(struct tutti_mail *mail, int peer, uint64_t label, const void *from,
                                   size_t bytes)
{
    struct tutti_mail_lane *lane = lane_of(mail, peer, TUTTI_SEND);
    if (!lane)
        return tutti_channel_put(&mail->channels, peer, from, bytes, label);
    if (lane->label != label) /* the wire may be reading it */
        lane->label = label;
    return carry_label(mail, peer, TUTTI_SEND) ? carry_rest(mail, peer, TUTTI_SEND, from, bytes)
                                               : TUTTI_STUCK;
}

uint64_t tutti_mail_peek(struct tutti_mail *mail, int peer)
{
    const struct tutti_mail_lane *lane = lane_of(mail, peer, TUTTI_RECV);
    if (lane)
        return carry_label(mail, peer, TUTTI_RECV) ? lane->label : 0;
    uint64_t label = 0; /* a take that expects the wrong one gives the right one, and takes nothing */
    tutti_channel_take(&mail->channels, peer, NULL, 0, 0, &label, 0);
    return label;
}

enum tutti_progress tutti_mail_take(struct tutti_mail *mail, int peer, uint64_t label, void *to, size_t bytes)
{
    return lane_of(mail, peer, TUTTI_RECV)
               ? carry_rest(mail, peer, TUTTI_RECV, to, bytes)
               : tutti_channel_take(&mail->channels, peer, to, bytes, SIZE_MAX, &label, 0);
}

const struct tutti_parcel *tutti_mail_awaited(const struct tutti_mail *mail, int peer, bool puts)
{
    const struct tutti_mail_lane *lane = lane_of(mail, peer, puts ? TUTTI_SEND : TUTTI_RECV);
    return lane ? tutti_distant_awaited(&lane->lane) : NULL;
}
