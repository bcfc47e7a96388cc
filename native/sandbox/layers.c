// What an image needs around bubblewrap, which maps only one user and has had overlays only since 0.11.
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "sandbox.h"

#define MAP_WORDS_MAX 16

static bool write_setting(pid_t pid, const char *name, const char *text) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

// A plain user may map only themselves. A range takes the system's privileged helper.
static _Noreturn void write_map(pid_t pid, bool is_group, char *map) {
  if (geteuid() != 0 && strchr(map, '\n')) {
    char number[16], *words[MAP_WORDS_MAX] = {is_group ? "newgidmap" : "newuidmap", number};
    snprintf(number, sizeof number, "%d", pid);
    for (int count = 2; map && count < MAP_WORDS_MAX - 1; count++) words[count] = strsep(&map, " \n");
    execvp(words[0], words);
    die(words[0]);
  }
  if (is_group && geteuid() != 0) write_setting(pid, "setgroups", "deny");
  if (!write_setting(pid, is_group ? "gid_map" : "uid_map", map)) die("mapping users");
  _exit(0);
}

static _Noreturn void execute(char **command) {
  execvp(command[0], command);
  die(command[0]);
}

// The map of users, the map of groups, and a command to run as root among them.
int map_users(char **arguments) {
  int ready[2], status;
  pid_t self = getpid();
  if (pipe2(ready, O_CLOEXEC) < 0) die("pipe");
  for (int is_group = 0; is_group < 2; is_group++) {
    pid_t pid = fork();
    if (pid < 0) die("fork");
    if (pid > 0) continue;
    close(ready[1]);
    if (read(ready[0], &(char){0}, 1) != 1) _exit(1);
    write_map(self, is_group, arguments[is_group]);
  }
  if (unshare(CLONE_NEWUSER) < 0 || write(ready[1], "go", 2) != 2) die("making a user namespace");
  while (wait(&status) > 0) {
    if (status != 0) return 1;
  }
  execute(arguments + 2);
}

// By descriptor, because the options are short of room and cannot hold every path.
static void add_folder(FILE *options, const char *before, const char *path) {
  int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) die(path);
  fprintf(options, "%s/proc/self/fd/%d", before, fd);
}

// The upper folder, the work folder, the layers from the top down, "--" and a command. It is mounted on the
// work folder, so that the upper one still shows what has changed.
int mount_overlay(char **arguments) {
  char *text, **layer = arguments + 2;
  size_t size;
  FILE *options = open_memstream(&text, &size);
  if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0) die("making a mount namespace");
  // Without "volatile", the end of each sandbox would wait for the whole disk to be synced.
  add_folder(options, "userxattr,volatile,upperdir=", arguments[0]);
  add_folder(options, ",workdir=", arguments[1]);
  for (; *layer && strcmp(*layer, "--") != 0; layer++) {
    add_folder(options, layer == arguments + 2 ? ",lowerdir=" : ":", *layer);
  }
  fclose(options);
  if (!*layer || mount("overlay", arguments[1], "overlay", 0, text) < 0) die("mounting the image's overlay");
  execute(layer + 1);
}

static int convert_whiteout(const char *path, const struct stat *info, int kind, struct FTW *place) {
  (void)info;
  const char *name = path + place->base;
  if (kind != FTW_F || strncmp(name, ".wh.", 4) != 0) return 0;
  bool is_opaque = strcmp(name, ".wh..wh..opq") == 0;
  char meant[PATH_MAX];
  snprintf(meant, sizeof meant, "%.*s%s", place->base, path, is_opaque ? "" : name + 4);
  int result = is_opaque ? lsetxattr(meant, "user.overlay.opaque", "y", 1, 0) : mknod(meant, S_IFCHR, 0);
  if ((result < 0 && errno != EEXIST) || unlink(path) < 0) die(path);
  return 0;
}

// An image marks what a layer deletes in one way, and an overlay in another.
int convert_whiteouts(char **arguments) {
  if (nftw(arguments[0], convert_whiteout, 64, FTW_PHYS) < 0) die(arguments[0]);
  return 0;
}
