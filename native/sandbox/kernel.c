// What a sandbox sees of the kernel, as under Docker: /proc, /sys and /dev/mqueue.
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "sandbox.h"

#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define CGROUPS "/sys/fs/cgroup"

// The machine's root may write to these, and read the next, with no capability at all.
static const char *const SETTINGS[] = {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq",  "/proc/bus",
                                       "/proc/fs",  "/proc/acpi",          "/proc/scsi", NULL};
static const char *const SECRETS[] = {"/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/sched_debug", NULL};

static bool is_present(const char *path) { return access(path, F_OK) == 0; }

bool mount_own_proc(void) {
  if (mount("proc", "/proc", "proc", PLAIN, NULL) < 0) return false;
  for (const char *const *path = SETTINGS; *path; path++) {
    if (is_present(*path) && (mount(*path, *path, NULL, MS_BIND, NULL) < 0 || !seal(*path))) return false;
  }
  for (const char *const *path = SECRETS; *path; path++) {
    if (is_present(*path) && mount("/dev/null", *path, NULL, MS_BIND, NULL) < 0) return false;
  }
  return true;
}

// The engine's /sys may show this machine's network and cgroups, and whatever else is mounted there.
bool mount_kernel_folders(void) {
  struct statfs cgroups;
  bool has_cgroups = statfs(CGROUPS, &cgroups) == 0 && cgroups.f_type == CGROUP2_SUPER_MAGIC;
  if (mkdir("/dev/mqueue", 0755) == 0 || errno == EEXIST) mount("mqueue", "/dev/mqueue", "mqueue", PLAIN, NULL);
  // Only a network's owner may mount another.
  bool is_own = mount("sysfs", "/sys", "sysfs", PLAIN | MS_RDONLY, NULL) == 0 || errno == EBUSY;
  if (!is_own && !(hide("/sys/fs") && hide("/sys/kernel"))) return false;
  if (has_cgroups && unshare(CLONE_NEWCGROUP) == 0 && make_parents(CGROUPS "/")) {
    mount("cgroup2", CGROUPS, "cgroup2", PLAIN | MS_RDONLY, NULL);
  }
  return hide("/sys/firmware") && hide("/sys/devices/virtual/powercap");
}

static bool write_network_setting(const char *name, const char *value) {
  char path[128];
  snprintf(path, sizeof path, "/proc/sys/net/%s", name);
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  bool is_written = fd >= 0 && write(fd, value, strlen(value)) > 0;
  close(fd);
  return is_written;
}

static bool write_permissions(void) {
  char own_group[32];
  snprintf(own_group, sizeof own_group, "%u %u", getgid(), getgid());
  // The kernel refuses a range of groups that the sandbox does not have, and many sandboxes have only one.
  if (!write_network_setting("ipv4/ping_group_range", "0 65535")) write_network_setting("ipv4/ping_group_range", own_group);
  return write_network_setting("ipv4/ip_unprivileged_port_start", "0");
}

// As in Docker, any user may then listen on any port, and ping. Only for a network that is the sandbox's own.
void permit_ports_and_pings(void) {
  // An engine's /proc/sys may be read-only.
  if (write_permissions() || mount("proc", "/proc", "proc", PLAIN, NULL) < 0) return;
  write_permissions();
  umount2("/proc", MNT_DETACH);
}

// Exits 0 if systemd has marked the cgroup as one that it leaves alone. Node cannot read such marks.
int is_delegated(char **arguments) {
  return getxattr(arguments[0], "user.delegate", NULL, 0) <= 0 && getxattr(arguments[0], "trusted.delegate", NULL, 0) <= 0;
}
