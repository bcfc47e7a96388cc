// The control channel: framed requests in, lines of text out.
#pragma once

#include "protocol.h"

typedef enum { CHANNEL_IDLE, CHANNEL_REQUEST, CHANNEL_CLOSED } ChannelState;

// Never blocks. A request that makes no sense closes the channel. Free the request after CHANNEL_REQUEST.
ChannelState channel_receive(Request *request);
bool channel_is_closed(void);

// Queues one event. Control characters become '?', so that a process's name cannot forge another.
__attribute__((format(printf, 1, 2))) void channel_send(const char *format, ...);
void channel_flush(void);
