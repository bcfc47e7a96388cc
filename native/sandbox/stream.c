#include "stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sandbox.h"

#define READ_BYTES_MAX 1048576
#define PIPE_BYTES_USUAL 65536
#define ACK_EVERY_BYTES 32768
// An ack with this for its channel is answered, which tells the owner that the connection lives.
#define HEARTBEAT 1
// A frame waits behind no more than this, and one read of each other channel.
#define UNWRITTEN_BYTES_MAX 65536

typedef struct {
  char name[8];
  uint64_t received;
} Greeting;

static const char PROTOCOL[8] = {'r', 'e', 'i', 'n', 's', '/', '1', '\n'};

static struct {
  int input, output;
  bool is_greeted, is_wide;
  // What is sent stays here until the owner has confirmed it, in case the connection drops.
  Queue incoming, outgoing;
  // Bytes of whole frames since the start: those that came in, and then those that go out.
  uint64_t received, reported, confirmed, written;
} stream = {.input = -1, .output = -1};

// Returns where that many more bytes can go.
static char *queue_room(Queue *queue, size_t size) {
  if (queue->start + queue->size + size > queue->capacity) {
    if (queue->start > 0) memmove(queue->bytes, queue->bytes + queue->start, queue->size);
    queue->start = 0;
    size_t wanted = 2 * (queue->size + size);
    if (wanted > queue->capacity && !(queue->bytes = realloc(queue->bytes, queue->capacity = wanted))) die("the stream");
  }
  return queue->bytes + queue->start + queue->size;
}

void queue_add(Queue *queue, const void *bytes, size_t size) {
  if (size > 0) memcpy(queue_room(queue, size), bytes, size);
  queue->size += size;
}

void queue_drop(Queue *queue, size_t size) {
  queue->size -= size;
  queue->start = queue->size ? queue->start + size : 0;
}

void stream_detach(void) {
  close(stream.input), close(stream.output);
  stream.input = stream.output = -1;
  stream.is_greeted = stream.is_wide = false;
  queue_drop(&stream.incoming, stream.incoming.size);
}

void stream_attach(int input, int output) {
  stream_detach();
  stream.input = input, stream.output = output;
  Greeting greeting = {.received = stream.received};
  memcpy(greeting.name, PROTOCOL, sizeof PROTOCOL);
  fcntl(input, F_SETFL, O_NONBLOCK), fcntl(output, F_SETFL, O_NONBLOCK);
  if (write(output, &greeting, sizeof greeting) != sizeof greeting) stream_detach();
}

void stream_widen(bool is_wide) {
  if (is_wide != stream.is_wide) fcntl(stream.input, F_SETPIPE_SZ, is_wide ? READ_BYTES_MAX : PIPE_BYTES_USUAL);
  stream.is_wide = is_wide;
}

bool stream_is_attached(void) { return stream.input >= 0; }

static size_t unwritten_bytes(void) { return (size_t)(stream.confirmed + stream.outgoing.size - stream.written); }

bool stream_has_room(void) { return unwritten_bytes() < UNWRITTEN_BYTES_MAX; }

void stream_send(FrameKind kind, uint32_t channel, const void *payload, size_t size) {
  queue_add(&stream.outgoing, &(Header){channel, (uint16_t)kind, (uint16_t)size}, sizeof(Header));
  queue_add(&stream.outgoing, payload, size);
}

void stream_watch(struct pollfd *watched) {
  watched[0] = (struct pollfd){stream.input, POLLIN, 0};
  watched[1] = (struct pollfd){stream.is_greeted && unwritten_bytes() ? stream.output : -1, POLLOUT, 0};
}

void stream_write(void) {
  size_t size = stream.is_greeted ? unwritten_bytes() : 0;
  if (size == 0) return;
  ssize_t count = write(stream.output, stream.outgoing.bytes + stream.outgoing.start + stream.outgoing.size - size, size);
  if (count > 0) stream.written += (uint64_t)count;
  else if (errno != EAGAIN) stream_detach();
}

static bool confirm(const char *payload) {
  uint64_t count;
  memcpy(&count, payload, sizeof count);
  if (count > stream.written) return false;
  // One that is sent again after a drop is older than the greeting.
  if (count <= stream.confirmed) return true;
  queue_drop(&stream.outgoing, (size_t)(count - stream.confirmed));
  stream.confirmed = count;
  return true;
}

static bool take_frames(void) {
  Queue *incoming = &stream.incoming;
  if (!stream.is_greeted) {
    if (incoming->size < sizeof(Greeting)) return true;
    const char *greeting = incoming->bytes + incoming->start;
    if (memcmp(greeting, PROTOCOL, sizeof PROTOCOL) != 0 || !confirm(greeting + sizeof PROTOCOL)) return false;
    stream.written = stream.confirmed;
    stream.is_greeted = true;
    queue_drop(incoming, sizeof(Greeting));
  }
  bool is_asked = false;
  for (Header header; incoming->size >= sizeof header;) {
    memcpy(&header, incoming->bytes + incoming->start, sizeof header);
    size_t size = sizeof header + header.size;
    if (incoming->size < size) break;
    const char *payload = incoming->bytes + incoming->start + sizeof header;
    if (header.kind == FRAME_QUIT) return false;
    is_asked |= header.kind == FRAME_ACK && header.channel == HEARTBEAT;
    if (!(header.kind == FRAME_ACK ? header.size == 8 && confirm(payload) : channels_handle(header, payload))) return false;
    queue_drop(incoming, size);
    stream.received += size;
  }
  if (is_asked || stream.received - stream.reported >= ACK_EVERY_BYTES) {
    stream.reported = stream.received;
    stream_send(FRAME_ACK, 0, &stream.received, sizeof stream.received);
  }
  return true;
}

bool stream_read(void) {
  ssize_t count = read(stream.input, queue_room(&stream.incoming, READ_BYTES_MAX), READ_BYTES_MAX);
  if (count > 0) stream.incoming.size += (size_t)count;
  else if (count == 0 || errno != EAGAIN) stream_detach();
  return take_frames();
}
