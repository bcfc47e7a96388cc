// An agent can leave a link to a file that only its check sees, such as the answers, for the check to follow.
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sandbox.h"

#define SECRETS_MAX 1024
#define OPEN_FOLDERS_MAX 64

static const char *secrets[SECRETS_MAX] = {"/proc", "/dev/fd", PRIVATE_FOLDER};
static size_t secret_count = 3;

bool note_secret(const char *path) {
  if (secret_count == SECRETS_MAX) return errno = E2BIG, false;
  secrets[secret_count++] = path;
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
  bool is_secret = readlink(opened, target, sizeof target - 1) < 0;
  close(fd);
  for (size_t index = 0; index < secret_count; index++) {
    is_secret = is_secret || is_within(target, secrets[index]) || is_within(secrets[index], target);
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
