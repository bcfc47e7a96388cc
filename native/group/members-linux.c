// Lets the macOS keeper be tested on Linux, which has no call that lists a group. No release contains it.
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "../linux/proc.h"
#include "members.h"

bool list_group(pid_t group, Visitor *visit, void *context) {
  DIR *all = opendir("/proc");
  if (!all) return false;
  for (struct dirent *entry; (entry = readdir(all));) {
    pid_t pid = atoi(entry->d_name);
    if (pid <= 0 || getpgid(pid) != group) continue;
    Status status;
    int folder = proc_open(pid);
    if (proc_read_status(folder, &status) && status.is_alive) visit(&status.process, context);
    close(folder);
  }
  closedir(all);
  return true;
}
