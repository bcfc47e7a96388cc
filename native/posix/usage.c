// What a tree uses. No POSIX limit spans a tree, so limits are checked against samples.
#include <sys/resource.h>
#include <sys/wait.h>

#include "posix.h"

#ifdef __APPLE__
#define MAXRSS_UNIT_BYTES 1
#else
#define MAXRSS_UNIT_BYTES 1024
#endif

typedef struct {
  int64_t processes, memory_bytes;
} Load;

static int64_t reaped_cpu_us, peak_bytes;

static void note_memory(int64_t bytes) {
  if (bytes > peak_bytes) peak_bytes = bytes;
}

static void add_load(const Process *process, void *context) {
  Load *load = context;
  load->processes++;
  load->memory_bytes += process->memory_bytes;
}

const char *tree_exceeded_limit(const Limits *limits) {
  Load load = {0};
  tree_list(add_load, &load);
  if (limits->memory_bytes_max) {
    if (load.memory_bytes > limits->memory_bytes_max) load.memory_bytes = confirm_memory_bytes(load.memory_bytes);
    note_memory(load.memory_bytes);
    if (load.memory_bytes > limits->memory_bytes_max) return "memory";
  }
  return limits->processes_max && load.processes > limits->processes_max ? "processes" : NULL;
}

void begin_usage(void) { reaped_cpu_us = peak_bytes = 0; }

pid_t reap_counted(pid_t pid, int *status, int options) {
  struct rusage usage;
  pid_t reaped = wait4(pid, status, options, &usage);
  // A traced process reports its stops too, with all that it has used so far.
  if (reaped <= 0 || WIFSTOPPED(*status)) return reaped;
  reaped_cpu_us += (int64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
                   usage.ru_stime.tv_usec;
  note_memory((int64_t)usage.ru_maxrss * MAXRSS_UNIT_BYTES);
  return reaped;
}

int64_t tree_cpu_ms(int64_t live_cpu_ms) { return live_cpu_ms + (reaped_cpu_us + 999) / 1000; }

int64_t tree_peak_memory_bytes(void) { return peak_bytes; }
