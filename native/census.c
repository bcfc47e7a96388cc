#include "census.h"

#include <inttypes.h>

#include "channel.h"
#include "system.h"

#define LEFTOVERS_NAMED_MAX 16
#define SAMPLE_PROCESSES_MAX 256

typedef struct {
  int64_t root_pid, count;
  Process named[LEFTOVERS_NAMED_MAX];
} Leftovers;

typedef struct {
  int64_t count, memory_bytes, cpu_ms;
} Totals;

static void note_leftover(const Process *process, void *context) {
  Leftovers *leftovers = context;
  if (process->pid == leftovers->root_pid) return;
  if (leftovers->count < LEFTOVERS_NAMED_MAX) leftovers->named[leftovers->count] = *process;
  leftovers->count++;
}

int64_t report_leftovers(int64_t root_pid, int64_t known) {
  Leftovers leftovers = {.root_pid = root_pid};
  tree_list(note_leftover, &leftovers);
  if (leftovers.count <= known) return known;
  channel_send("leftovers %" PRId64, leftovers.count);
  for (int index = 0; index < leftovers.count && index < LEFTOVERS_NAMED_MAX; index++) {
    channel_send("leftover %" PRId64 " %s", leftovers.named[index].pid, leftovers.named[index].name);
  }
  return leftovers.count;
}

static void report_process(const Process *process, void *context) {
  Totals *totals = context;
  totals->memory_bytes += process->memory_bytes;
  totals->cpu_ms += process->cpu_ms;
  if (++totals->count > SAMPLE_PROCESSES_MAX) return;
  channel_send("process %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %d %s", process->pid,
               process->parent_pid, process->start_time, process->memory_bytes, process->cpu_ms,
               process->is_running, process->name);
}

void report_sample(void) {
  Totals totals = {0};
  tree_list(report_process, &totals);
  int64_t cpu_ms = tree_cpu_ms(totals.cpu_ms);
  channel_send("sample %" PRId64 " %" PRId64 " %" PRId64, totals.count, totals.memory_bytes,
               cpu_ms == UNKNOWN ? totals.cpu_ms : cpu_ms);
}
