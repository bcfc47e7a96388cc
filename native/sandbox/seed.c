// Fills a new volume with what the image has at its path, as Docker does. An archive could not keep the owners.
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sandbox.h"

static const char *source, *volume;

static bool copy_file(const char *path, const char *copy) {
  int from = open(path, O_RDONLY), to = open(copy, O_WRONLY | O_CREAT | O_EXCL, 0600);
  return from >= 0 && to >= 0 && pour(from, to) && close(from) == 0 && close(to) == 0;
}

static int copy_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
  char copy[2 * PATH_MAX], target[PATH_MAX] = "";
  snprintf(copy, sizeof copy, "%s/%s", volume, path + strlen(source));
  bool is_made = kind == FTW_D            ? place->level == 0 || mkdir(copy, 0700) == 0
                 : kind == FTW_SL         ? readlink(path, target, sizeof target - 1) > 0 && symlink(target, copy) == 0
                 : S_ISREG(info->st_mode) ? copy_file(path, copy)
                                          : mkfifo(copy, 0600) == 0;
  if (!is_made || lchown(copy, info->st_uid, info->st_gid) < 0 || (kind != FTW_SL && chmod(copy, info->st_mode) < 0)) die(path);
  utimensat(AT_FDCWD, copy, (struct timespec[]){info->st_atim, info->st_mtim}, AT_SYMLINK_NOFOLLOW);
  return 0;
}

// A folder of the image, and the volume. One that holds anything stays as it is.
int seed_volume(char **arguments) {
  struct stat info;
  source = realpath(arguments[0], NULL), volume = arguments[1];
  if (!source || stat(source, &info) < 0 || !S_ISDIR(info.st_mode) || next_name(open_folder(AT_FDCWD, volume))) return 0;
  if (nftw(source, copy_entry, 64, FTW_PHYS) < 0) die(source);
  return 0;
}
