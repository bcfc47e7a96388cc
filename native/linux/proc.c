#include "proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES 4096

typedef struct {
  char *text;
  size_t length;
} Text;

int proc_open(pid_t pid) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d", pid);
  return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool read_start(int folder, const char *file, char *text, size_t size) {
  int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  ssize_t length = read(fd, text, size - 1);
  close(fd);
  if (length > 0) text[length] = '\0';
  return length > 0;
}

bool proc_read_status(int folder, Status *status) {
  static char text[1024];
  if (!read_start(folder, "stat", text, sizeof text)) return false;
  // The name may itself hold brackets and spaces.
  char *name = strchr(text, '('), *name_end = strrchr(text, ')'), state;
  if (!name || !name_end) return false;

  Process *process = &status->process;
  int64_t ticks[4], resident_pages;
  int fields = sscanf(name_end + 1,
                      " %c %" SCNd64 " %d %*s %*s %*s %*s %*s %*s %*s %*s %" SCNd64 " %" SCNd64 " %" SCNd64
                      " %" SCNd64 " %*s %*s %ld %*s %" SCNd64 " %*s %" SCNd64,
                      &state, &process->parent_pid, &status->group, &ticks[0], &ticks[1], &ticks[2], &ticks[3],
                      &status->threads, &process->start_time, &resident_pages);
  if (fields != 10) return false;
  process->pid = atoi(text);
  process->memory_bytes = resident_pages * sysconf(_SC_PAGESIZE);
  process->cpu_ms = (ticks[0] + ticks[1] + ticks[2] + ticks[3]) * 1000 / sysconf(_SC_CLK_TCK);
  process->is_running = state == 'R' || state == 'D';
  snprintf(process->name, sizeof process->name, "%.*s", (int)(name_end - name - 1), name + 1);
  status->is_alive = (state != 'Z' && state != 'X') || status->threads > 1;
  return true;
}

int64_t proc_read_number(int folder, const char *file, const char *label, int base) {
  char text[512];
  const char *found = read_start(folder, file, text, sizeof text) ? strstr(text, label) : NULL;
  return found ? strtoll(found + strlen(label), NULL, base) : UNKNOWN;
}

static void append_children(int folder, int thread, Text *children) {
  char path[48];
  snprintf(path, sizeof path, "task/%d/children", thread);
  int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  static char chunk[READ_BYTES];
  for (ssize_t count; (count = read(fd, chunk, sizeof chunk)) > 0;) {
    char *grown = realloc(children->text, children->length + (size_t)count + 1);
    if (!grown) break;
    memcpy(grown + children->length, chunk, (size_t)count);
    *children = (Text){grown, children->length + (size_t)count};
    grown[children->length] = '\0';
  }
  close(fd);
}

char *proc_read_children(int folder, const Status *status) {
  Text children = {0};
  if (status->threads <= 1) {
    append_children(folder, (int)status->process.pid, &children);
    return children.text;
  }
  // Each thread lists only the children that it started.
  int fd = openat(folder, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *threads = fd < 0 ? NULL : fdopendir(fd);
  if (!threads) return NULL;
  for (struct dirent *entry; (entry = readdir(threads));) {
    if (entry->d_name[0] != '.') append_children(folder, atoi(entry->d_name), &children);
  }
  closedir(threads);
  return children.text;
}
