// Pipes from a forked keeper to its owner. Node cannot receive a descriptor, but it can open one of ours through /proc.
#pragma once

#include <stdbool.h>

// Returns the root's end, or -1 with errno set. A late pipe is announced only once it has been written to.
int open_shared_pipe(int stream, bool is_late);
// The late pipes that nobody has written to or closed yet, as one bit for each descriptor.
unsigned silent_pipes(void);
void announce_written_pipes(void);
void forget_silent_pipes(void);
