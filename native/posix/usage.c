// What a tree uses. No POSIX limit spans a tree, so limits are checked against samples.
#include <sys/resource.h>

#include "posix.h"

#ifdef __APPLE__
#define MAXRSS_UNIT_BYTES 1
#else
#define MAXRSS_UNIT_BYTES 1024
#endif

typedef struct {
  int64_t processes, memory_bytes;
} Load;

static int64_t sampled_peak_bytes;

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
    if (load.memory_bytes > sampled_peak_bytes) sampled_peak_bytes = load.memory_bytes;
    if (load.memory_bytes > limits->memory_bytes_max) return "memory";
  }
  return limits->processes_max && load.processes > limits->processes_max ? "processes" : NULL;
}

static struct rusage reaped_usage(void) {
  struct rusage usage = {0};
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage;
}

int64_t tree_cpu_ms(int64_t live_cpu_ms) {
  struct rusage usage = reaped_usage();
  return live_cpu_ms + (int64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec + 999) / 1000;
}

int64_t tree_peak_memory_bytes(void) {
  int64_t largest_bytes = (int64_t)reaped_usage().ru_maxrss * MAXRSS_UNIT_BYTES;
  return largest_bytes > sampled_peak_bytes ? largest_bytes : sampled_peak_bytes;
}
