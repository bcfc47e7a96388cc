#pragma once

#include <sys/types.h>

#include "../system.h"

// Visits the live members of a process group, to count them and never to signal them.
// Returns false if the system would not say.
bool list_group(pid_t group, Visitor *visit, void *context);
