#include "channel.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "system.h"

#define LINE_BYTES_MAX 256

static struct {
  unsigned char header[4];
  char *body;
  size_t filled;
  bool is_closed;
} incoming;

static struct {
  size_t filled;
  char text[16 * LINE_BYTES_MAX];
} outgoing;

static bool fill(void *buffer, size_t size) {
  while (incoming.filled < size) {
    ptrdiff_t count = control_read((char *)buffer + incoming.filled, size - incoming.filled);
    incoming.is_closed = count < 0;
    if (count <= 0) return false;
    incoming.filled += (size_t)count;
  }
  incoming.filled = 0;
  return true;
}

static bool receive(Request *request) {
  if (!incoming.body && !fill(incoming.header, sizeof incoming.header)) return false;
  size_t size = 0;
  for (int index = 3; index >= 0; index--) size = size << 8 | incoming.header[index];
  if (!incoming.body && size <= REQUEST_BYTES_MAX) incoming.body = malloc(size);
  incoming.is_closed = !incoming.body;
  if (incoming.is_closed || !fill(incoming.body, size)) return false;

  incoming.is_closed = !request_parse(incoming.body, size, request);
  incoming.body = NULL;
  if (incoming.is_closed) request_free(request);
  return !incoming.is_closed;
}

ChannelState channel_receive(Request *request) {
  if (!incoming.is_closed && receive(request)) return CHANNEL_REQUEST;
  return incoming.is_closed ? CHANNEL_CLOSED : CHANNEL_IDLE;
}

bool channel_is_closed(void) { return incoming.is_closed; }

void channel_send(const char *format, ...) {
  if (outgoing.filled + LINE_BYTES_MAX > sizeof outgoing.text) channel_flush();
  char *cursor = outgoing.text + outgoing.filled;
  va_list values;
  va_start(values, format);
  vsnprintf(cursor, LINE_BYTES_MAX, format, values);
  va_end(values);
  for (; *cursor; cursor++) {
    if ((unsigned char)*cursor < ' ' || *cursor == '\x7f') *cursor = '?';
  }
  *cursor++ = '\n';
  outgoing.filled = (size_t)(cursor - outgoing.text);
}

void channel_flush(void) {
  if (outgoing.filled > 0) control_write(outgoing.text, outgoing.filled);
  outgoing.filled = 0;
}
