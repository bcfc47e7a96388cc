#include <libproc.h>
#include <mach/mach_time.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include "members.h"

static Process describe(const struct kinfo_proc *entry) {
  const struct extern_proc *info = &entry->kp_proc;
  Process process = {
      .pid = info->p_pid,
      .parent_pid = entry->kp_eproc.e_ppid,
      .start_time = (int64_t)info->p_starttime.tv_sec * 1000 + info->p_starttime.tv_usec / 1000,
  };
  snprintf(process.name, sizeof process.name, "%s", info->p_comm);

  struct rusage_info_v2 usage;
  mach_timebase_info_data_t tick;
  if (proc_pid_rusage(info->p_pid, RUSAGE_INFO_V2, (rusage_info_t *)&usage) == 0 && mach_timebase_info(&tick) == 0) {
    uint64_t ticks = usage.ri_user_time + usage.ri_system_time + usage.ri_child_user_time + usage.ri_child_system_time;
    process.cpu_ms = (int64_t)(ticks * tick.numer / tick.denom / 1000000);
    process.memory_bytes = (int64_t)usage.ri_phys_footprint;
  }
  return process;
}

bool list_group(pid_t group, Visitor *visit, void *context) {
  int query[] = {CTL_KERN, KERN_PROC, KERN_PROC_PGRP, group};
  size_t size = 0;
  if (sysctl(query, 4, NULL, &size, NULL, 0) < 0) return false;
  // Room for a group that grows between the two calls.
  size = 2 * size + sizeof(struct kinfo_proc);
  struct kinfo_proc *entries = malloc(size);
  bool is_listed = entries && sysctl(query, 4, entries, &size, NULL, 0) == 0;
  for (size_t index = 0; is_listed && index < size / sizeof *entries; index++) {
    if (entries[index].kp_proc.p_stat == SZOMB) continue;
    Process process = describe(&entries[index]);
    visit(&process, context);
  }
  free(entries);
  return is_listed;
}
