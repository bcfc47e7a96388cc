#pragma once

#include <sys/types.h>

#include "../protocol.h"

// Gives a root that a warm worker has forked, and that waits for it, what an exec would have given it.
// Returns -1 after `failed`.
pid_t hand_over(const Request *start, pid_t root);
