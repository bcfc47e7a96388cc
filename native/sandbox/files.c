// Files are read and written by a process in the sandbox, so that no path or link can lead out of it.
// An image need not have cat, cp or tar. The exit status is the errno.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sandbox.h"

bool write_all(int fd, const char *bytes, size_t size) {
  for (ssize_t count; size > 0; bytes += count, size -= (size_t)count) {
    if ((count = write(fd, bytes, size)) < 0) return false;
  }
  return true;
}

bool pour(int from, int to) {
  static char buffer[1 << 16];
  for (;;) {
    ssize_t size = read(from, buffer, sizeof buffer);
    if (size <= 0) return size == 0;
    if (!write_all(to, buffer, (size_t)size)) return false;
  }
}

bool make_parents(const char *path) {
  char parent[PATH_MAX];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    struct stat info;
    snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    if (stat(parent, &info) < 0 && mkdir(parent, 0755) < 0 && errno != EEXIST) return false;
  }
  return true;
}

static int open_regular(const char *path, int flags) {
  struct stat info;
  int fd = open(path, flags | O_NONBLOCK | O_NOCTTY, 0666);
  if (fd < 0 || fstat(fd, &info) < 0) die(path);
  if (!S_ISREG(info.st_mode)) errno = S_ISDIR(info.st_mode) ? EISDIR : EINVAL, die(path);
  return fd;
}

int read_file(char **arguments) {
  if (!pour(open_regular(arguments[0], O_RDONLY), STDOUT_FILENO)) die(arguments[0]);
  return 0;
}

int write_file(char **arguments) {
  const char *path = arguments[0];
  if (!make_parents(path) || !pour(STDIN_FILENO, open_regular(path, O_WRONLY | O_CREAT | O_TRUNC))) die(path);
  return 0;
}

const char *next_name(DIR *folder) {
  for (struct dirent *entry; (entry = readdir(folder));) {
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) return entry->d_name;
  }
  return NULL;
}

DIR *open_folder(int parent, const char *name) {
  int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  DIR *folder = fd < 0 ? NULL : fdopendir(fd);
  if (!folder) die(name);
  return folder;
}

// What still runs may remove any entry meanwhile.
static bool is_gone(int result) { return result == 0 || errno == ENOENT; }

// Go's cache of modules, for one, makes its folders read-only.
static void open_to_owner(int parent, const char *folder) {
  if (geteuid() != 0) fchmodat(parent, folder, S_IRWXU, 0);
}

// What lies deeper is moved up first, so that no depth of folders takes more than two descriptors.
bool empty_by_one_level(DIR *top) {
  static unsigned long moved;
  bool has_found_any = false;
  rewinddir(top);
  for (const char *name; (name = next_name(top));) {
    has_found_any = true;
    if (is_gone(unlinkat(dirfd(top), name, 0))) continue;
    if (errno != EISDIR) die(name);
    open_to_owner(dirfd(top), name);
    int fd = openat(dirfd(top), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT) continue;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) die(name);
    for (const char *inner; (inner = next_name(folder));) {
      if (is_gone(unlinkat(dirfd(folder), inner, 0))) continue;
      if (errno == EISDIR) open_to_owner(dirfd(folder), inner);
      char new_name[32];
      do snprintf(new_name, sizeof new_name, "%lu", moved++);
      while (faccessat(dirfd(top), new_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
      if (!is_gone(renameat(dirfd(folder), inner, dirfd(top), new_name))) die(inner);
    }
    closedir(folder);
    if (!is_gone(unlinkat(dirfd(top), name, AT_REMOVEDIR))) die(name);
  }
  return has_found_any;
}

int empty_folder(char **arguments) {
  DIR *top = open_folder(AT_FDCWD, arguments[0]);
  while (empty_by_one_level(top)) continue;
  return 0;
}
