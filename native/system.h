// What the keeper's loop asks of a system. A process keeps one tree at a time, so none is named.
#pragma once

#include "protocol.h"

#define NEVER INT64_MAX
#define SIGNAL_NONE 0
#define SIGNAL_TERMINATE 15

typedef struct {
  int64_t pid, parent_pid, start_time, memory_bytes, cpu_ms;
  bool is_running;
  char name[64];
} Process;

typedef struct {
  bool has_ended;
  int64_t exit_code, signal;
  // A limit that the system had already enforced, and that the root may have died of.
  const char *exceeded_limit;
} Root;

typedef void Visitor(const Process *process, void *context);

int64_t now_ms(void);
// Returns at the deadline, or sooner if a request or a change in the tree may be waiting.
void system_wait(int64_t deadline_ms);
// Whether the end of a descendant, and not only of the root, cuts that wait short.
extern const bool SYSTEM_WAKES_FOR_DESCENDANTS;

// Returns 0 if nothing is waiting, and -1 at the end.
ptrdiff_t control_read(char *buffer, size_t size);
void control_write(const char *text, size_t size);

// A file that exists for as long as the tree may. Placing it sends `failed` when it returns false.
bool marker_place(const char *path);
void marker_remove(void);

// These two send the `failed` event when they return false. The first announces pipes that the owner
// must open before the root starts.
bool tree_open_stdio(const Stdio stdio[3], bool *awaits_owner);
bool tree_start(const Request *start, int64_t *root_pid, bool *shares_terminal);

// Notes the root's end. Returns true once the system confirms that the tree is empty.
bool tree_reap(Root *root);
// Visits every live process.
void tree_list(Visitor *visit, void *context);
// Returns the cause, "memory" or "processes", or NULL.
const char *tree_exceeded_limit(const Limits *limits);
// So far, given what its live processes have used. Both may be UNKNOWN.
int64_t tree_cpu_ms(int64_t live_cpu_ms);
int64_t tree_peak_memory_bytes(void);

// Asks every process to stop. Returns false if there is no way to ask, and so no reason to wait.
bool tree_ask(int signal);
// Asks those that were orphaned since, and were never asked.
void tree_ask_orphans(void);
// One round. It is repeated until the tree is empty.
void tree_kill(void);
// Gives back what the empty tree still holds.
void tree_finish(void);
