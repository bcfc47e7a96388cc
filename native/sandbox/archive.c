// Files enter and leave a sandbox as an archive, which docs/keeper-protocol.md describes.
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "archive.h"

#define DEPTH_MAX (PATH_MAX / 2)
#define NO_OWNER UINT32_MAX

typedef struct {
  uint8_t kind, name_size;
  uint16_t mode;
  uint32_t depth;
  uint64_t size;
  // Negative for none.
  int64_t modified_ns;
  uint32_t uid, gid;
} Entry;

static char buffer[1 << 16];

static size_t next_piece(uint64_t left) { return left < sizeof buffer ? (size_t)left : sizeof buffer; }

static void send(const void *bytes, size_t size) {
  if (fwrite(bytes, 1, size, stdout) != size) die("writing an archive");
}

void send_entry(uint8_t kind, const struct stat *info, uint32_t depth, const char *name, off_t size, bool is_exact) {
  uint64_t time = (uint64_t)info->st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)info->st_mtim.tv_nsec;
  Entry entry = {kind, (uint8_t)(depth ? strlen(name) : 0), (uint16_t)(info->st_mode & (is_exact ? 07777 : 0777)), depth, (uint64_t)size,
                 (int64_t)time, is_exact ? info->st_uid : NO_OWNER, is_exact ? info->st_gid : NO_OWNER};
  send(&entry, sizeof entry), send(name, entry.name_size);
}

// What still runs may remove it meanwhile, and it is then left out.
void send_file(int parent, const char *name, const struct stat *info, uint32_t depth, bool is_exact) {
  if (S_ISLNK(info->st_mode)) {
    ssize_t size = readlinkat(parent, name, buffer, PATH_MAX);
    if (size >= 0) send_entry(LINK, info, depth, name, size, is_exact), send(buffer, (size_t)size);
  } else if (S_ISREG(info->st_mode)) {
    int fd = openat(parent, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0 && (errno == ENOENT || errno == ELOOP)) return;
    if (fd < 0) die(name);
    send_entry(REGULAR, info, depth, name, info->st_size, is_exact);
    for (ssize_t left = info->st_size, count; left > 0; left -= count) {
      if ((count = read(fd, buffer, next_piece((uint64_t)left))) < 0) die(name);
      // It has shrunk since its size was sent.
      if (count == 0) memset(buffer, 0, (size_t)(count = (ssize_t)next_piece((uint64_t)left)));
      send(buffer, (size_t)count);
    }
    close(fd);
  } else {
    send_entry(OTHER, info, depth, name, 0, is_exact);
  }
}

int end_archive(void) {
  send(&(Entry){0}, sizeof(Entry));
  return fflush(stdout) != 0;
}

// `relative` is the path below what is being packed. As with tar, a pattern matches it or any tail of it.
static bool is_excluded(const char *relative, char **patterns) {
  for (; *patterns; patterns++) {
    for (const char *slash = relative; slash; slash = strchr(slash + 1, '/')) {
      if (*slash && fnmatch(*patterns + (strncmp(*patterns, "./", 2) == 0 ? 2 : 0), slash + 1, 0) == 0) return true;
    }
  }
  return false;
}

// Links stay links. No set-id bit is kept.
static void pack(int parent, const char *name, uint32_t depth, const char *relative, char **patterns) {
  struct stat info;
  if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || is_excluded(relative, patterns)) return;
  if (S_ISDIR(info.st_mode)) {
    char path[PATH_MAX];
    DIR *folder = open_folder(parent, name);
    send_entry(FOLDER, &info, depth, name, 0, false);
    for (const char *inner; (inner = next_name(folder));) {
      if (snprintf(path, sizeof path, "%s/%s", relative, inner) < (int)sizeof path) pack(dirfd(folder), inner, depth + 1, path, patterns);
    }
    closedir(folder);
  } else {
    send_file(parent, name, &info, depth, false);
  }
}

// A path, and patterns to leave out. A path that does not exist gives an archive with no entry.
int pack_files(char **arguments) {
  pack(AT_FDCWD, arguments[0], 0, "", arguments + 1);
  return end_archive();
}

static void receive(void *bytes, size_t size) {
  if (fread(bytes, 1, size, stdin) != size) errno = EIO, die("reading an archive");
}

// Comes last, since what is put in a folder changes its time, and its mode may forbid that.
static void finish(int parent, const char *name, const Entry *entry, const User *owner) {
  struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {entry->modified_ns / NS_PER_SECOND, entry->modified_ns % NS_PER_SECOND}};
  bool is_exact = entry->uid != NO_OWNER;
  if (owner || is_exact) (void)!fchownat(parent, name, owner ? owner->uid : entry->uid, owner ? owner->gid : entry->gid, AT_SYMLINK_NOFOLLOW);
  if (entry->modified_ns >= 0) utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW);
  // A change of owner clears a file's set-id bits.
  if (entry->kind == FOLDER || (is_exact && entry->kind == REGULAR)) fchmodat(parent, name, entry->mode, 0);
}

static void remove_whole(int parent, const char *name) {
  if (unlinkat(parent, name, 0) == 0 || errno != EISDIR) return;
  DIR *folder = open_folder(parent, name);
  while (empty_by_one_level(folder)) continue;
  closedir(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

// Lays the archive on stdin over `path`. A link that is in a folder's place is followed, or else replaced.
// A folder that is there already stays as it is, unless the files have an `owner`.
static void unpack(const char *path, bool follows_links, const User *owner) {
  // The folders that are open, from the top down. An entry's depth is the index of its parent.
  static struct {
    int fd;
    bool is_taken_over;
    Entry entry;
  } parents[DEPTH_MAX + 1];
  parents[0].fd = AT_FDCWD;
  umask(0);
  for (uint32_t depth = 0;;) {
    Entry entry;
    char own_name[256] = "";
    receive(&entry, sizeof entry), receive(own_name, entry.name_size);
    const char *name = entry.depth ? own_name : path;
    if (entry.depth > depth || entry.depth == DEPTH_MAX || (entry.kind == LINK && entry.size >= PATH_MAX)) errno = EINVAL, die(name);
    for (; depth > entry.depth; close(parents[depth--].fd)) {
      if (parents[depth].is_taken_over) finish(parents[depth].fd, ".", &parents[depth].entry, owner);
    }
    int parent = parents[depth].fd;
    if (entry.kind == END) return;
    if (entry.kind == OTHER) continue;
    bool is_exact = entry.uid != NO_OWNER;
    if (entry.kind == GONE || (is_exact && entry.kind != FOLDER)) remove_whole(parent, name);
    else if (entry.kind != FOLDER || !follows_links || is_exact) unlinkat(parent, name, 0);
    if (entry.kind == GONE) continue;
    if (entry.kind == FOLDER) {
      parents[++depth].entry = entry;
      parents[depth].is_taken_over = mkdirat(parent, name, entry.mode | S_IRWXU) == 0 || owner || is_exact;
      if ((parents[depth].fd = openat(parent, name, O_PATH | O_DIRECTORY)) < 0) die(name);
      continue;
    }
    if (entry.kind == LINK) {
      receive(buffer, (size_t)entry.size);
      buffer[entry.size] = '\0';
      if (symlinkat(buffer, parent, name) < 0) die(name);
    } else {
      int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL, entry.mode & 0777);
      // An engine may have mounted a file there, such as /etc/hosts.
      if (fd < 0 && is_exact && errno == EEXIST) fd = openat(parent, name, O_WRONLY | O_TRUNC | O_NOFOLLOW);
      if (fd < 0) die(name);
      for (size_t size; (size = next_piece(entry.size)) > 0; entry.size -= size) {
        receive(buffer, size);
        if (!write_all(fd, buffer, size)) die(name);
      }
      close(fd);
    }
    finish(parent, name, &entry, owner);
  }
}

// A path, and perhaps the user of the image who is to own the files.
int unpack_files(char **arguments) {
  User owner;
  umask(0);
  if (!make_parents(arguments[0])) die(arguments[0]);
  unpack(arguments[0], true, arguments[1] && find_user(arguments[1], &owner) ? &owner : NULL);
  return 0;
}

// Fills one of the sandbox's own folders, before any stage has it.
int put_folder(const char *name) {
  struct stat owner;
  if (stat(OWN_FOLDER, &owner) < 0 || chdir(OWN_FOLDER) < 0 || setgid(owner.st_gid) < 0 || setuid(owner.st_uid) < 0) die(name);
  unpack(name, false, NULL);
  return !write_all(STDOUT_FILENO, "done", 4);
}

// Packs one of the sandbox's own folders, or a path in it. This process sees more than any stage does, so that folder
// becomes its root, out of which no link leads.
int get_from_folder(const char *path) {
  char folder[PATH_MAX];
  int length = (int)strcspn(path, "/");
  snprintf(folder, sizeof folder, OWN_FOLDER "/%.*s", length, path);
  close(STDERR_FILENO);
  if (chroot(folder) < 0 || chdir("/") < 0) return 1;
  return pack_files((char *[]){path[length] ? (char *)path + length : "/", NULL});
}
