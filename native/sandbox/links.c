// An agent can leave a link to a file that only its check sees, such as the answers, for the check to follow.
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sandbox.h"

#define PLACES_MAX 16384
#define OPEN_FOLDERS_MAX 64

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

static int visit(const char *path, const struct stat *info, int kind, struct FTW *place) {
  (void)info, (void)place;
  if (kind == FTW_SL && leads_to_secret(path) && unlink(path) == 0) {
    dprintf(STDERR_FILENO, "reins: removed the link %s, which leads to what the agent may not see\n", path);
  }
  return 0;
}

bool remove_links_to_secrets(const char *folder) {
  return nftw(folder, visit, OPEN_FOLDERS_MAX, FTW_PHYS | FTW_MOUNT) == 0 || errno == ENOENT;
}
