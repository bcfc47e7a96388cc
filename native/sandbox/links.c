// An agent can leave a link to a file that only its check sees, such as the answers, for the check to follow.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sandbox.h"

#define PLACES_MAX 16384

static struct {
  const char *path;
  bool is_secret;
} places[PLACES_MAX];
static size_t place_count;

bool note_place(const char *path, bool is_secret) {
  if (place_count == PLACES_MAX) return errno = E2BIG, false;
  places[place_count].path = path;
  places[place_count++].is_secret = is_secret;
  return true;
}

static bool is_within(const char *path, const char *folder) {
  size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
  return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static bool leads_to_secret(const char *link) {
  char target[PATH_MAX] = "", opened[32];
  int fd = open(link, O_PATH | O_CLOEXEC);
  // One that leads nowhere yet may be waiting for a process or a descriptor of the check.
  if (fd < 0) return readlink(link, target, sizeof target - 1) < 0 || strstr(target, "proc/") || strstr(target, "fd/");
  snprintf(opened, sizeof opened, "/proc/self/fd/%d", fd);
  bool is_unknown = readlink(opened, target, sizeof target - 1) < 0;
  close(fd);
  if (is_unknown) return true;
  // The innermost place decides, since what the agent was shown may lie in a folder that it was not.
  bool is_secret = false;
  size_t longest = 0;
  for (size_t index = 0; index < place_count; index++) {
    const char *path = places[index].path;
    if (places[index].is_secret && is_within(path, target)) return true;
    if (is_within(target, path) && strlen(path) >= longest) longest = strlen(path), is_secret = places[index].is_secret;
  }
  return is_secret;
}

// It stays on one file system. On an overlay only folders tell which that is, so nftw would pass over links.
static bool visit(char path[PATH_MAX], dev_t device) {
  struct stat info;
  if (lstat(path, &info) < 0) return errno == ENOENT;
  if (S_ISLNK(info.st_mode) && leads_to_secret(path) && unlink(path) == 0) {
    dprintf(STDERR_FILENO, "reins: removed the link %s, which leads to what the agent may not see\n", path);
  }
  if (!S_ISDIR(info.st_mode) || info.st_dev != device) return true;
  DIR *folder = opendir(path);
  if (!folder) return errno == ENOENT || errno == EACCES;
  size_t length = strlen(path);
  for (struct dirent *entry; (entry = readdir(folder));) {
    if (entry->d_type == DT_REG || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
    if (length + 1 + strlen(entry->d_name) >= PATH_MAX) return errno = ENAMETOOLONG, false;
    sprintf(path + length, "/%s", entry->d_name);
    if (!visit(path, device)) return false;
  }
  return closedir(folder) == 0;
}

bool remove_links_to_secrets(const char *folder) {
  char path[PATH_MAX];
  struct stat info;
  snprintf(path, sizeof path, "%s", folder);
  return lstat(path, &info) < 0 ? errno == ENOENT : visit(path, info.st_dev);
}
