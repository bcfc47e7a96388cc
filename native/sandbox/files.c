// Files are read, written and copied by a process in the sandbox, so that no path or link can lead out of it.
// An image need not have cat, cp or tar. The exit status is the errno.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sandbox.h"

bool pour(int from, int to) {
  static char buffer[1 << 16];
  for (;;) {
    ssize_t size = read(from, buffer, sizeof buffer);
    if (size <= 0) return size == 0;
    for (ssize_t sent = 0, count; sent < size; sent += count) {
      if ((count = write(to, buffer + sent, (size_t)(size - sent))) < 0) return false;
    }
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

static const char *next_name(DIR *folder) {
  for (struct dirent *entry; (entry = readdir(folder));) {
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) return entry->d_name;
  }
  return NULL;
}

static DIR *open_folder(int parent, const char *name, int flags) {
  int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | flags);
  DIR *folder = fd < 0 ? NULL : fdopendir(fd);
  if (!folder) die(name);
  return folder;
}

// `relative` is the path below what is being copied. As with tar, a pattern matches it or any tail of it.
static bool is_excluded(const char *relative, char **patterns) {
  for (; *patterns; patterns++) {
    for (const char *slash = relative; slash; slash = strchr(slash + 1, '/')) {
      if (*slash && fnmatch(*patterns + (strncmp(*patterns, "./", 2) == 0 ? 2 : 0), slash + 1, 0) == 0) return true;
    }
  }
  return false;
}

// Links stay links. Pipes, sockets and devices are left out, and so are set-id bits.
static void copy(int from, const char *name, int to, const char *new_name, const char *relative, char **patterns) {
  struct stat info;
  char text[PATH_MAX] = "";
  if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || is_excluded(relative, patterns)) return;
  if (S_ISDIR(info.st_mode)) {
    mkdirat(to, new_name, 0777);
    DIR *source = open_folder(from, name, O_NOFOLLOW), *target = open_folder(to, new_name, 0);
    for (const char *inner; (inner = next_name(source));) {
      if (snprintf(text, sizeof text, "%s/%s", relative, inner) >= (int)sizeof text) continue;
      copy(dirfd(source), inner, dirfd(target), inner, text, patterns);
    }
    closedir(source), closedir(target);
  } else if (S_ISLNK(info.st_mode)) {
    unlinkat(to, new_name, 0);
    if (readlinkat(from, name, text, sizeof text - 1) < 0 || symlinkat(text, to, new_name) < 0) die(name);
  } else if (S_ISREG(info.st_mode)) {
    unlinkat(to, new_name, 0);
    int source = openat(from, name, O_RDONLY | O_NONBLOCK);
    int target = openat(to, new_name, O_WRONLY | O_CREAT | O_EXCL, (info.st_mode & 0777) | 0644);
    if (source < 0 || target < 0 || !pour(source, target)) die(name);
    close(source), close(target);
  }
}

// The source, the target, and patterns to leave out. A source that does not exist is no failure.
int copy_files(char **arguments) {
  // Whoever runs Reins must be able to remove the copy, whichever user makes it.
  umask(0);
  struct stat info;
  if (lstat(arguments[0], &info) < 0) return 0;
  if (!make_parents(arguments[1])) die(arguments[1]);
  copy(AT_FDCWD, arguments[0], AT_FDCWD, arguments[1], "", arguments + 2);
  return 0;
}

// When Node's own removal fails at one entry, it goes on with the others, so any of them may vanish.
static bool is_gone(int result) { return result == 0 || errno == ENOENT; }

// What lies deeper is moved up first, so that no depth of folders takes more than two descriptors.
static bool empty_by_one_level(DIR *top) {
  static unsigned long moved;
  bool has_found_any = false;
  rewinddir(top);
  for (const char *name; (name = next_name(top));) {
    has_found_any = true;
    if (is_gone(unlinkat(dirfd(top), name, 0))) continue;
    if (errno != EISDIR) die(name);
    int fd = openat(dirfd(top), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT) continue;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) die(name);
    for (const char *inner; (inner = next_name(folder));) {
      if (is_gone(unlinkat(dirfd(folder), inner, 0))) continue;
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
  DIR *top = open_folder(AT_FDCWD, arguments[0], O_NOFOLLOW);
  while (empty_by_one_level(top)) continue;
  return 0;
}
