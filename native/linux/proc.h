// Reads /proc. An open /proc/PID folder names one process for ever, even after its pid is reused.
#pragma once

#include <sys/types.h>

#include "../system.h"

typedef struct {
  Process process;
  pid_t group;
  long threads;
  // A zombie's other threads may still run.
  bool is_alive;
} Status;

int proc_open(pid_t pid);
bool proc_read_status(int folder, Status *status);
// Returns the number after `label` in a short file, or UNKNOWN.
int64_t proc_read_number(int folder, const char *file, const char *label, int base);
// Returns the pids of a process's children, separated by spaces, or NULL. Free it.
char *proc_read_children(int folder, const Status *status);
