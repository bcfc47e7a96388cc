// What a sandbox has written, for an owner that cannot look at its disk.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "sandbox.h"

// Each level takes a descriptor.
#define LEVELS_MAX 512

// Of what has changed since `since`. It stays on one file system, and closes the folder.
static uint64_t bytes_in(int fd, dev_t device, const struct timespec *since, int level) {
  DIR *folder = fd < 0 ? NULL : fdopendir(fd);
  uint64_t bytes = 0;
  struct stat info;
  for (const char *name; folder && (name = next_name(folder));) {
    // Reins's own folders may be on the same file system, and are counted apart.
    if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || (level == 0 && strcmp(name, "reins") == 0)) continue;
    bool is_folder = S_ISDIR(info.st_mode);
    if (is_folder && info.st_dev != device) continue;
    bool is_new = info.st_ctim.tv_sec == since->tv_sec ? info.st_ctim.tv_nsec >= since->tv_nsec : info.st_ctim.tv_sec > since->tv_sec;
    if (is_new) bytes += (uint64_t)info.st_blocks * 512 / (is_folder || !info.st_nlink ? 1 : info.st_nlink);
    if (is_folder && level < LEVELS_MAX) bytes += bytes_in(openat(fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), device, since, level + 1);
  }
  if (folder) closedir(folder);
  return bytes;
}

int tell_written_bytes(const char *operand) {
  (void)operand;
  struct stat root, own, volumes, made_at_start;
  if (stat("/", &root) < 0 || stat(OWN_FOLDER, &own) < 0 || stat(UNREADABLE, &made_at_start) < 0) return 1;
  uint64_t bytes = bytes_in(open("/", O_RDONLY), root.st_dev, &made_at_start.st_ctim, 0) +
                   bytes_in(open(OWN_FOLDER, O_RDONLY), own.st_dev, &made_at_start.st_ctim, 1);
  // Volumes that it shares are on a file system of the engine's.
  if (stat(VOLUMES_FOLDER, &volumes) == 0 && volumes.st_dev != own.st_dev) {
    bytes += bytes_in(open(VOLUMES_FOLDER, O_RDONLY), volumes.st_dev, &made_at_start.st_ctim, 1);
  }
  return dprintf(STDOUT_FILENO, "%ju\n", (uintmax_t)bytes) < 0;
}

int tell_free_bytes(const char *operand) {
  (void)operand;
  struct statvfs disk;
  return statvfs(OWN_FOLDER, &disk) < 0 || dprintf(STDOUT_FILENO, "%ju\n", (uintmax_t)disk.f_bavail * disk.f_frsize) < 0;
}
