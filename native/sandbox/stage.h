// What a keeper does besides when it runs inside a sandbox: each of its trees is a stage, with a process space
// and a view of the files of its own. The keeper stays outside both. Elsewhere these do nothing.
#pragma once

#include <sys/types.h>

#include "../protocol.h"

#ifdef IN_SANDBOX

// Makes the process space, with a first process that only reaps. Returns false with errno set.
bool stage_begin(const Request *start);
bool is_stage_reaper(int64_t pid);
// Lets that process end with the last of the others.
void stage_note_root_end(void);
// Runs in the root, before it executes. Returns false with errno set.
bool stage_confine(const Request *start);

#else

#define stage_begin(start) true
#define is_stage_reaper(pid) false
#define stage_note_root_end() (void)0
#define stage_confine(start) true

#endif
