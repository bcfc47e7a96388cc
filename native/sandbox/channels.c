#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "network.h"
#include "stream.h"

// What either side may send on a channel before the other has passed it on.
#define WINDOW_BYTES 262144
// What the owner may send to a peer, so that downloads are quick.
#define PEER_WINDOW_BYTES 1048576
// The most that a pipe holds.
#define OVERDRAFT_BYTES 1048576

// Of what the owner sends.
typedef enum { CONNECTING, FLOWING, ENDING, ENDED } Flow;

typedef struct {
  uint32_t id;
  ChannelKind kind;
  // -1 once it is over.
  int fd;
  Flow flow;
  bool has_read_end, is_unwanted;
  int64_t credit;
  // Bytes that were passed on, and not yet credited to the owner.
  uint32_t owed;
  Queue waiting;
} Channel;

static Channel channels[CHANNELS_MAX];
static size_t channel_count;

static Channel *find(uint32_t id) {
  for (Channel *channel = channels; channel < channels + channel_count; channel++) {
    if (channel->id == id && channel->fd >= 0) return channel;
  }
  return NULL;
}

size_t count_channels(ChannelKind kind) {
  size_t count = 0;
  for (size_t index = 0; index < channel_count; index++) count += channels[index].kind == kind && channels[index].fd >= 0;
  return count;
}

void channel_add(uint32_t id, ChannelKind kind, int fd) {
  if (fd < 0 || channel_count == CHANNELS_MAX) {
    close(fd);
    stream_send(FRAME_CLOSE, id, NULL, 0);
    return;
  }
  fcntl(fd, F_SETFL, O_NONBLOCK);
  Flow flow = kind == TO_OUTPUT ? ENDED : kind == TO_PEER ? CONNECTING : FLOWING;
  channels[channel_count++] = (Channel){id, kind, fd, flow, .has_read_end = kind == TO_INPUT, .credit = WINDOW_BYTES};
}

// Each channel has one last frame, which says whether all that the owner sent was read.
static void finish(Channel *channel, FrameKind last) {
  stream_send(last, channel->id, NULL, 0);
  if (channel->kind == TO_PEER) stream_widen(false);
  close(channel->fd);
  free(channel->waiting.bytes);
  *channel = (Channel){.fd = -1};
}

static bool is_tcp(const Channel *channel) { return channel->kind == TO_CLIENT || channel->kind == TO_PEER; }

static int error_of(const Channel *channel) {
  int error = 0;
  getsockopt(channel->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  return error;
}

// Returns how many bytes it sent.
static int64_t read_once(Channel *channel, int64_t bytes_max);

// The owner must have all that a root wrote before it hears of that root's end, with credit or without.
static void empty_pipe(Channel *output) {
  int held = 0;
  if (!output || output->kind != TO_OUTPUT || ioctl(output->fd, FIONREAD, &held) < 0) return;
  int64_t left = held < output->credit + OVERDRAFT_BYTES ? held : output->credit + OVERDRAFT_BYTES;
  for (int64_t count; left > 0 && (count = read_once(output, left)) > 0;) left -= count;
}

static int64_t read_once(Channel *channel, int64_t bytes_max) {
  char buffer[PAYLOAD_BYTES_MAX];
  ssize_t count = read(channel->fd, buffer, bytes_max < PAYLOAD_BYTES_MAX ? (size_t)bytes_max : PAYLOAD_BYTES_MAX);
  if (count == 0) {
    channel->has_read_end = true;
    stream_send(FRAME_END, channel->id, NULL, 0);
  } else if (count < 0) {
    if (errno != EAGAIN) finish(channel, FRAME_RESET);
  } else if (channel->is_unwanted) {
    finish(channel, FRAME_CLOSE);
  } else {
    if (channel->kind == TO_KEEPER) empty_pipe(find(channel->id + 2)), empty_pipe(find(channel->id + 3));
    stream_send(FRAME_DATA, channel->id, buffer, (size_t)count);
    channel->credit -= count;
    return count;
  }
  return 0;
}

// Passes on what the owner sent, and finishes the channel if both directions are over.
static void advance(Channel *channel) {
  Queue *waiting = &channel->waiting;
  ssize_t count = waiting->size ? write(channel->fd, waiting->bytes + waiting->start, waiting->size) : 0;
  if (count < 0 && errno != EAGAIN) {
    finish(channel, FRAME_RESET);
    return;
  }
  if (count > 0) queue_drop(waiting, (size_t)count), channel->owed += (uint32_t)count;
  if (channel->owed >= WINDOW_BYTES / 4) {
    stream_send(FRAME_CREDIT, channel->id, &channel->owed, sizeof channel->owed);
    channel->owed = 0;
  }
  if (channel->flow == ENDING && waiting->size == 0) shutdown(channel->fd, SHUT_WR), channel->flow = ENDED;
  // Only the way in which a client hangs up tells whether it read its answer, so that is awaited.
  if (channel->flow != ENDED || !(channel->has_read_end || (channel->is_unwanted && channel->kind != TO_CLIENT))) return;
  finish(channel, error_of(channel) ? FRAME_RESET : FRAME_CLOSE);
}

bool channels_handle(Header header, const char *payload) {
  Channel *channel = find(header.channel);
  if (header.kind == FRAME_OPEN) {
    const char *end = payload + header.size, *gap = memchr(payload, '\0', header.size);
    return !channel && gap && gap + 1 < end && end[-1] == '\0' && open_service(header.channel, payload, gap + 1);
  }
  if (header.kind == FRAME_PACKET) return network_deliver(payload, header.size), true;
  if (header.kind > FRAME_RESET) return false;
  // The owner had not yet heard that it was over.
  if (!channel) return true;
  if (channel->flow == CONNECTING || (header.kind == FRAME_RESET && is_tcp(channel))) {
    // A server may say why it hangs up.
    if (channel->waiting.size) (void)!write(channel->fd, channel->waiting.bytes + channel->waiting.start, channel->waiting.size);
    setsockopt(channel->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return finish(channel, FRAME_RESET), true;
  }
  if (header.kind == FRAME_DATA) {
    size_t window = channel->kind == TO_PEER ? PEER_WINDOW_BYTES : WINDOW_BYTES;
    if (channel->flow != FLOWING || channel->owed + channel->waiting.size + header.size > window) return false;
    if (channel->kind == TO_PEER && header.size == PAYLOAD_BYTES_MAX) stream_widen(true);
    // It is written with the other frames of this read, which wakes the program less often.
    return queue_add(&channel->waiting, payload, header.size), true;
  } else if (header.kind == FRAME_CREDIT) {
    uint32_t bytes;
    if (header.size != sizeof bytes) return false;
    memcpy(&bytes, payload, sizeof bytes);
    if ((channel->credit += bytes) > WINDOW_BYTES) return false;
  } else {
    if (channel->flow == FLOWING) channel->flow = ENDING;
    if (header.kind != FRAME_END) channel->is_unwanted = true, channel->credit = WINDOW_BYTES;
  }
  advance(channel);
  return true;
}

size_t channels_watch(struct pollfd *watched) {
  size_t kept = 0;
  for (size_t index = 0; index < channel_count; index++) {
    if (channels[index].fd < 0) continue;
    const Channel *channel = memmove(&channels[kept], &channels[index], sizeof *channel);
    bool may_read = !channel->has_read_end && channel->credit > 0 && stream_has_room();
    short events = (short)((may_read ? POLLIN : 0) | (channel->waiting.size || channel->flow == CONNECTING ? POLLOUT : 0));
    // A hang-up is reported unasked, and again and again. After a connection's end, it can only be a reset.
    bool awaits_reset = channel->has_read_end && is_tcp(channel);
    watched[kept++] = (struct pollfd){events || awaits_reset ? channel->fd : -1, events, 0};
  }
  return channel_count = kept;
}

void channels_serve(const struct pollfd *watched, size_t count) {
  for (size_t index = 0; index < count; index++) {
    Channel *channel = &channels[index];
    short seen = watched[index].revents;
    if (!seen || channel->fd < 0) continue;
    if (channel->flow == CONNECTING) {
      // It may have been accepted, answered and reset already, and the answer must still be read.
      if (seen & POLLERR && !(seen & POLLIN && recv(channel->fd, &(char){0}, 1, MSG_PEEK) > 0)) finish(channel, FRAME_RESET);
      else stream_send(FRAME_CONNECTED, channel->id, NULL, 0), channel->flow = FLOWING;
    } else if (channel->has_read_end && is_tcp(channel) && seen & (POLLERR | POLLHUP)) finish(channel, FRAME_RESET);
    else if (watched[index].events & POLLIN && seen & ~POLLOUT && channel->credit > 0) read_once(channel, channel->credit);
    if (channel->fd >= 0) advance(channel);
  }
}
