// A file that was deleted takes its room on the disk for as long as it is open, and no walk of folders finds it.
#include <glob.h>
#include <linux/magic.h>
#include <stdint.h>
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
  glob_t open_files;
  struct stat own, info;
  if (stat(OWN_FOLDER, &own) < 0 || glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &open_files) != 0) return 0;
  File *files = calloc(open_files.gl_pathc, sizeof *files);
  if (!files) return 0;
  size_t count = 0;
  for (char **path = open_files.gl_pathv; *path; path++) {
    if (stat(*path, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink == 0 && is_on_own_disk(*path, &info, &own)) {
      files[count++] = (File){info.st_dev, info.st_ino, (uint64_t)info.st_blocks * 512};
    }
  }
  qsort(files, count, sizeof *files, compare);
  uint64_t bytes = 0;
  for (size_t index = 0; index < count; index++) {
    if (index == 0 || compare(&files[index - 1], &files[index]) != 0) bytes += files[index].bytes;
  }
  return bytes;
}
