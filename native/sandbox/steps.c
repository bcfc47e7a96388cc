// The steps by which a sandbox, and then each stage, gets its view of the files.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "sandbox.h"

// Whatever an earlier stage put in the way is removed.
static bool make_place(const char *path, bool is_folder) {
  struct stat info;
  if (stat(path, &info) == 0 && S_ISDIR(info.st_mode) == is_folder) return true;
  remove(path);
  return make_parents(path) && (is_folder ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) == 0;
}

static bool bind_at(const char *path, const char *source) {
  struct stat info;
  return stat(source, &info) == 0 && make_place(path, S_ISDIR(info.st_mode)) &&
         mount(source, path, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static bool mount_tmpfs(const char *path, const char *options) {
  return make_place(path, true) && mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) == 0;
}

bool cover_folder(const char *path) { return mount_tmpfs(path, "mode=555,size=4k,nr_inodes=4096"); }

bool seal(const char *path) {
  struct statvfs info;
  if (statvfs(path, &info) < 0) return false;
  unsigned long kept = info.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
  return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, NULL) == 0;
}

bool hide(const char *path) {
  struct stat info;
  if (stat(path, &info) < 0) return errno == ENOENT || errno == ENOTDIR || errno == EACCES;
  return S_ISDIR(info.st_mode) ? cover_folder(path) : mount(UNREADABLE, path, NULL, MS_BIND, NULL) == 0;
}

// It takes the place of what is there. What an engine has mounted there is overwritten.
static int new_file(const char *path) {
  remove(path);
  return make_parents(path) ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644) : -1;
}

static bool fill(const char *path, const char *text) {
  int fd = new_file(path);
  return fd >= 0 && write_all(fd, text, strlen(text)) && close(fd) == 0;
}

static bool copy(const char *path, const char *source) {
  int from = open(source, O_RDONLY | O_CLOEXEC), to = from < 0 ? -1 : new_file(path);
  return to >= 0 && pour(from, to) && close(from) == 0 && close(to) == 0;
}

// Unless it is there, it gets a mode and then, after a space, a user. Default: whoever owns the sandbox.
static bool provide_folder(const char *path, const char *operand) {
  struct stat owner;
  char *name;
  mode_t mode = (mode_t)strtol(operand, &name, 8);
  if (access(path, F_OK) == 0) return true;
  if (!make_place(path, true) || chmod(path, mode) < 0 || stat(OWN_FOLDER, &owner) < 0) return false;
  User user = {owner.st_uid, owner.st_gid, .home = "/"};
  // A stage reports a user who is unknown.
  return (*name && !find_user(name + 1, &user)) || chown(path, user.uid, user.gid) == 0 || errno == EINVAL;
}

static bool may_enter(const User *user, const struct stat *folder) {
  bool is_member = folder->st_gid == user->gid;
  for (size_t index = 0; index < user->group_count; index++) is_member |= folder->st_gid == user->groups[index];
  return user->uid == 0 || folder->st_mode & (folder->st_uid == user->uid ? S_IXUSR : is_member ? S_IXGRP : S_IXOTH);
}

// A folder on the way that is closed to the user, such as /root, is covered. Opening it would show them its files.
static bool clear_way(const char *path, const char *name) {
  User user;
  char parent[PATH_MAX];
  struct stat info;
  if (!find_user(name, &user)) return true;
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    if (stat(parent, &info) == 0 && !may_enter(&user, &info)) return cover_folder(parent);
  }
  return true;
}

// `count` of the processors that are allowed, beginning with the one at `first`.
static bool keep_to_processors(int first, int count) {
  cpu_set_t allowed, chosen;
  CPU_ZERO(&chosen);
  if (sched_getaffinity(0, sizeof allowed, &allowed) < 0) return false;
  int total = CPU_COUNT(&allowed), rank = total - first % total;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (CPU_ISSET(cpu, &allowed) && rank++ % total < count) CPU_SET(cpu, &chosen);
  }
  return sched_setaffinity(0, sizeof chosen, &chosen) == 0;
}

static bool take_step(const char *verb, const char *path, const char *operand) {
  if (strcmp(verb, "bind") == 0) return bind_at(path, operand);
  if (strcmp(verb, "borrow") == 0) return make_place(path, true) && borrow_files(path, operand);
  if (strcmp(verb, "detach") == 0) return umount2(path, MNT_DETACH), true;
  if (strcmp(verb, "tmpfs") == 0) return mount_tmpfs(path, operand);
  if (strcmp(verb, "link") == 0) return make_parents(path) && (symlink(operand, path) == 0 || errno == EEXIST);
  if (strcmp(verb, "folder") == 0) return make_place(path, true);
  if (strcmp(verb, "provide") == 0) return provide_folder(path, operand);
  if (strcmp(verb, "reach") == 0) return clear_way(path, operand);
  if (strcmp(verb, "fill") == 0) return fill(path, operand);
  if (strcmp(verb, "copy") == 0) return copy(path, operand);
  if (strcmp(verb, "mount") == 0) return mount_kernel_folders();
  if (strcmp(verb, "permit") == 0) return permit_ports_and_pings(), true;
  if (strcmp(verb, "socket") == 0) return mknod(path, S_IFSOCK, 0) == 0;
  if (strcmp(verb, "cover") == 0) return cover_folder(path);
  if (strcmp(verb, "hide") == 0) return hide(path);
  if (strcmp(verb, "seal") == 0) return seal(path) || errno == ENOENT || (errno == EINVAL && *operand == '?');
  if (strcmp(verb, "enter") == 0) return make_place(path, true) && chdir(path) == 0;
  if (strcmp(verb, "secret") == 0) return note_place(path, strcmp(operand, "not") != 0);
  if (strcmp(verb, "disarm") == 0) return remove_links_to_secrets(path);
  if (strcmp(verb, "name") == 0) return unshare(CLONE_NEWUTS) == 0 && sethostname(path, strlen(path)) == 0;
  if (strcmp(verb, "cpus") == 0) return keep_to_processors(atoi(path), atoi(operand));
  return errno = EINVAL, false;
}

bool take_steps(char **steps) {
  for (; steps[0] && steps[1] && steps[2]; steps += 3) {
    if (take_step(steps[0], steps[1], steps[2])) continue;
    int error = errno;
    dprintf(STDERR_FILENO, "reins: the sandbox could not %s %s: %s\n", steps[0], steps[1], strerror(error));
    return errno = error, false;
  }
  return true;
}
