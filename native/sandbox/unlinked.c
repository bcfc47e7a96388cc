// A file that was deleted takes its room on the disk for as long as it is open, and no walk of folders finds it.
#include <limits.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "sandbox.h"

typedef struct {
  dev_t device;
  ino_t inode;
  uint64_t bytes;
} File;

static int compare(const void *left, const void *right) {
  const File *a = left, *b = right;
  if (a->device != b->device) return a->device < b->device ? -1 : 1;
  return (a->inode > b->inode) - (a->inode < b->inode);
}

// /tmp and shared memory have limits of their own, and what is mounted to be read is the host's.
static bool is_on_own_disk(const char *path, const struct stat *info, const struct stat *own) {
  struct statfs system;
  if (statfs(path, &system) < 0 || (system.f_flags & ST_RDONLY)) return false;
  return system.f_type != TMPFS_MAGIC || info->st_dev == own->st_dev;
}

// For a process that ends afterwards, so it frees nothing.
uint64_t unlinked_bytes(void) {
  struct stat own, info;
  DIR *processes = opendir("/proc");
  if (stat(OWN_FOLDER, &own) < 0 || !processes) return 0;
  File *files = NULL;
  size_t count = 0, room = 0;
  char path[PATH_MAX];
  // glob would bring the C library's name services along, and the program must fit in a ConfigMap.
  for (const char *pid; (pid = next_name(processes));) {
    snprintf(path, sizeof path, "/proc/%s/fd", pid);
    DIR *open_files = atoi(pid) > 0 ? opendir(path) : NULL;
    for (const char *fd; open_files && (fd = next_name(open_files));) {
      snprintf(path, sizeof path, "/proc/%s/fd/%s", pid, fd);
      if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) || info.st_nlink > 0 || !is_on_own_disk(path, &info, &own)) continue;
      if (count == room && !(files = realloc(files, (room = 2 * room + 16) * sizeof *files))) return 0;
      files[count++] = (File){info.st_dev, info.st_ino, (uint64_t)info.st_blocks * 512};
    }
    if (open_files) closedir(open_files);
  }
  if (count == 0) return 0;
  qsort(files, count, sizeof *files, compare);
  uint64_t bytes = 0;
  for (size_t index = 0; index < count; index++) {
    if (index == 0 || compare(&files[index - 1], &files[index]) != 0) bytes += files[index].bytes;
  }
  return bytes;
}
