// The one byte stream between a sandbox's first process and its owner. docs/keeper-protocol.md describes it.
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PAYLOAD_BYTES_MAX 65535
#define CHANNELS_MAX 1024

typedef enum {
  FRAME_OPEN, FRAME_DATA, FRAME_CREDIT, FRAME_END, FRAME_CLOSE, FRAME_RESET, FRAME_ACK, FRAME_QUIT, FRAME_PACKET, FRAME_CONNECTED
} FrameKind;

// Little-endian, as are the processors that Reins is built for.
typedef struct {
  uint32_t channel;
  uint16_t kind, size;
} Header;

typedef struct {
  char *bytes;
  size_t start, size, capacity;
} Queue;

void queue_add(Queue *queue, const void *bytes, size_t size);
void queue_drop(Queue *queue, size_t size);

// stream.c: frames, which outlast the connection that carries them.
// Greets the owner on a new connection, which replaces any other.
void stream_attach(int input, int output);
void stream_detach(void);
// If its input is a pipe, lets that hold more. Only for a while, since all of a user's pipes share one quota.
void stream_widen(bool is_wide);
bool stream_is_attached(void);
// Whether so little waits to be written that channels may be read.
bool stream_has_room(void);
void stream_send(FrameKind kind, uint32_t channel, const void *payload, size_t size);
// Fills two entries.
void stream_watch(struct pollfd *watched);
// Returns false if the owner has quit, or has sent nonsense.
bool stream_read(void);
void stream_write(void);

// channels.c: each joins a descriptor to the stream, with flow control of its own.
// The three channels after a keeper's are its root's stdin, stdout and stderr.
// A client has connected to this process, and a peer is a program that this process connects to.
typedef enum { TO_KEEPER, TO_SERVICE, TO_CLIENT, TO_PEER, TO_INPUT, TO_OUTPUT } ChannelKind;

// Takes the descriptor. If that is -1 or there is no room, the owner is told that the channel is closed.
void channel_add(uint32_t id, ChannelKind kind, int fd);
size_t count_channels(ChannelKind kind);
// Returns false for nonsense.
bool channels_handle(Header header, const char *payload);
// Returns how many entries it filled. No channel may be added or handled before `channels_serve` has them.
size_t channels_watch(struct pollfd *watched);
void channels_serve(const struct pollfd *watched, size_t count);

// inside.c: what the owner can open. Returns false if it is no such thing.
bool open_service(uint32_t id, const char *name, const char *operand);
