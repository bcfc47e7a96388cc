// Who a stage runs as, and what it may do.
#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "sandbox.h"

// Docker's own, less devices and raw packets.
static const uint32_t OVER_THE_IMAGE = 1u << CAP_CHOWN | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER | 1u << CAP_FSETID |
                                       1u << CAP_KILL | 1u << CAP_SETGID | 1u << CAP_SETUID | 1u << CAP_SETPCAP |
                                       1u << CAP_NET_BIND_SERVICE | 1u << CAP_SYS_CHROOT | 1u << CAP_AUDIT_WRITE |
                                       1u << CAP_SETFCAP;

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

// An earlier stage may have put a pipe in a table's place.
static FILE *open_table(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "re") : NULL;
}

static bool find_account(const char *name, User *user) {
  *user = (User){.uid = (uid_t)atol(name), .name = "", .home = "/"};
  FILE *table = open_table("/etc/passwd");
  for (struct passwd *entry; table && (entry = fgetpwent(table));) {
    if (is_number(name) ? entry->pw_uid != user->uid : strcmp(entry->pw_name, name) != 0) continue;
    *user = (User){entry->pw_uid, entry->pw_gid, .name = strdup(entry->pw_name), .home = strdup(entry->pw_dir)};
    return true;
  }
  return is_number(name) || strcmp(name, "root") == 0;
}

bool find_user(const char *given, User *user) {
  char *group = strdup(given), *name = strsep(&group, ":");
  if (!find_account(name, user)) return false;
  bool has_group = !group || is_number(group);
  if (group) user->gid = (gid_t)atol(group);
  FILE *table = open_table("/etc/group");
  for (struct group *entry; table && (entry = fgetgrent(table));) {
    if (group && strcmp(entry->gr_name, group) == 0) user->gid = entry->gr_gid, has_group = true;
    for (char **member = entry->gr_mem; !group && member && *member && user->group_count < GROUPS_MAX; member++) {
      if (strcmp(*member, user->name) == 0) user->groups[user->group_count++] = entry->gr_gid;
    }
  }
  return has_group;
}

// The list has room, since a request has other fields than variables.
static bool add_default(char **environment, const char *name, const char *value) {
  for (; *environment; environment++) {
    if (strncmp(*environment, name, strlen(name)) == 0) return true;
  }
  return asprintf(environment, "%s%s", name, value) > 0;
}

// Prints the stage's home, if the stage can write there.
int tell_home(char **arguments) {
  (void)arguments;
  const char *home = getenv("HOME");
  return home && *home == '/' && access(home, W_OK | X_OK) == 0 && fputs(home, stdout) < 0;
}

// Prints how an engine starts a program in an image: its user, its folder and its variables, each ended by NUL.
// It may be given a file to print to.
int describe_image(char **arguments) {
  if (arguments[0] && !freopen(arguments[0], "w", stdout)) die(arguments[0]);
  printf("%u:%u%c%s%c", getuid(), getgid(), 0, getcwd(NULL, 0), 0);
  for (char **variable = environ; *variable; variable++) printf("%s%c", *variable, 0);
  return 0;
}

static bool set_capabilities(uint32_t kept) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2] = {{kept, kept, 0}};
  return syscall(SYS_capset, &header, sets) == 0;
}

// An empty name is whoever owns the sandbox: the user who runs Reins, under whatever number that has here.
bool become_user(const char *name, const struct stat *owner, bool is_root_of_image, char **environment) {
  User user = {owner->st_uid, owner->st_gid, .home = "/"};
  if (*name && !find_user(name, &user)) {
    dprintf(STDERR_FILENO, "reins: the image has no user %s\n", name);
    return errno = EINVAL, false;
  }
  uint32_t kept = is_root_of_image ? OVER_THE_IMAGE : 0;
  for (unsigned long number = 0; prctl(PR_CAPBSET_READ, number) >= 0; number++) {
    if ((number >= 32 || !(kept >> number & 1)) && prctl(PR_CAPBSET_DROP, number) < 0) return false;
  }
  // With one mapped user, the groups are fixed.
  if (setgroups(user.group_count, user.groups) < 0 && errno != EPERM) return false;
  if (setgid(user.gid) < 0 || setuid(user.uid) < 0) return false;
  if (!is_root_of_image && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) return false;
  struct utsname system;
  if (is_root_of_image && (uname(&system) < 0 || !add_default(environment, "HOSTNAME=", system.nodename))) return false;
  return set_capabilities(user.uid == 0 ? kept : 0) && add_default(environment, "HOME=", user.home);
}
