// A libFuzzer target: any bytes, arriving in pieces of any size, on the stream of a sandbox's first process.
#include <signal.h>

// Included, not linked, to reset their state between inputs.
#include "../../native/sandbox/channels.c"
#include "../../native/sandbox/stream.c"

void die(const char *what) { abort(); }

void network_deliver(const char *packet, size_t size) {}

static int far_ends[CHANNELS_MAX];
static size_t far_count;

// Each service is a socket that has something to say. Its name chooses the kind of channel.
bool open_service(uint32_t id, const char *name, const char *operand) {
  int ends[2];
  if (far_count == 64 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) return false;
  if (write(ends[1], operand, strlen(operand)) < 0) abort();
  channel_add(id, (ChannelKind)((unsigned char)*name % (TO_OUTPUT + 1)), ends[0]);
  if (*operand == 'x') close(ends[1]);
  else far_ends[far_count++] = ends[1];
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct pollfd watched[CHANNELS_MAX];
  if (size == 0) return 0;
  signal(SIGPIPE, SIG_IGN);
  stream_attach(open("/dev/null", O_RDONLY), open("/dev/null", O_WRONLY));
  for (size_t at = 1, piece = data[0] + 1u; at < size; at += piece) {
    queue_add(&stream.incoming, data + at, piece < size - at ? piece : size - at);
    if (!take_frames()) break;
    size_t count = channels_watch(watched);
    poll(watched, count, 0);
    channels_serve(watched, count);
    stream_write();
    if (stream.confirmed > stream.written || stream.written > stream.confirmed + stream.outgoing.size) abort();
    for (size_t index = 0; index < channel_count; index++) {
      if (channels[index].waiting.size > PEER_WINDOW_BYTES || channels[index].credit > WINDOW_BYTES) abort();
    }
  }
  for (; channel_count > 0; channel_count--) close(channels[channel_count - 1].fd), free(channels[channel_count - 1].waiting.bytes);
  while (far_count > 0) close(far_ends[--far_count]);
  stream_detach();
  free(stream.incoming.bytes), free(stream.outgoing.bytes);
  memset(&stream, 0, sizeof stream);
  stream.input = stream.output = -1;
  return 0;
}
