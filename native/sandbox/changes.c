// What has changed in a sandbox's files since a mark, as an archive. docs/keeper-protocol.md describes the service.
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "archive.h"

#define MARK_FILE OWN_FOLDER "/mark"
#define LINES_MAX 1024
// What lies deeper is passed over, so that no depth of folders can make the walk fail.
#define LEVELS_MAX 256
// A setup may not make the same files twice, as with a commit's time. So the small ones that it made are kept too.
#define SMALL_BYTES_MAX 1024

// The mark has one for each entry, in the order of the walk. Its name follows.
typedef struct {
  uint64_t stamp;
  uint16_t level, name_size;
} Record;

// What a folder hands down to all that is in it.
typedef struct {
  bool was_marked, is_chosen, is_installed;
} Inherited;

static enum { MARKING, ALL, ONLY, EXCEPT } mode;
static FILE *mark;
static Record next;
static char next_name_marked[256], path[PATH_MAX + 256];
static const char *patterns[LINES_MAX], *mount_points[LINES_MAX];
static bool is_upper, has_root;
static dev_t device;
static time_t started_at;

// The folders on the way to the entry in hand. One is sent only when something in it is.
static struct {
  struct stat info;
  bool is_real;
  size_t name_start, name_end;
} folders[LEVELS_MAX + 2];
static uint32_t sent_depth;

static void advance(void) {
  if (!mark || fread(&next, sizeof next, 1, mark) != 1 || next.name_size >= sizeof next_name_marked) next = (Record){0};
  else next_name_marked[fread(next_name_marked, 1, next.name_size, mark)] = '\0';
}

// A pattern with slashes is held against as many of the path's last parts.
static bool matches(const char *pattern, const char *name) {
  for (const char *slash = pattern; (slash = strchr(slash + 1, '/'));) {
    if (name == path + 1) return false;
    for (name--; name[-1] != '/';) name--;
  }
  return fnmatch(pattern, name, FNM_PATHNAME) == 0;
}

// In a folder that a `!` pattern names, only patterns with a slash choose anything.
static Inherited judge(Inherited above, const char *name) {
  Inherited own = above;
  for (const char **pattern = patterns; *pattern; pattern++) {
    if (**pattern == '!' && matches(*pattern + 1, name)) own.is_installed = true, own.is_chosen = false;
    else if (!own.is_chosen && (!above.is_installed || strchr(*pattern, '/'))) own.is_chosen = matches(*pattern, name);
  }
  return own;
}

// Starting a stage makes these, and the folders on the way to them.
static bool is_for_a_mount(void) {
  size_t length = strlen(path);
  for (const char **point = mount_points; *point; point++) {
    if (strncmp(*point, path, length) == 0 && ((*point)[length] == '/' || !(*point)[length])) return true;
  }
  return false;
}

static void send_folders(uint32_t depth) {
  for (; sent_depth < depth; sent_depth++) {
    char name[256];
    const size_t start = folders[sent_depth + 1].name_start;
    snprintf(name, sizeof name, "%.*s", (int)(folders[sent_depth + 1].name_end - start), path + start);
    send_entry(FOLDER, &folders[sent_depth + 1].info, sent_depth + 1, name, 0, folders[sent_depth + 1].is_real);
  }
}

// Notes that something has changed. Returns whether it is to be sent, and then sends the folders that it is in.
static bool is_sent(uint32_t depth, Inherited own) {
  if (is_for_a_mount()) return false;
  if (!has_root) send_entry(FOLDER, &(struct stat){.st_mode = 0755}, 0, "", 0, false);
  has_root = true;
  if (mode != ALL && own.is_chosen != (mode == ONLY)) return false;
  if (sent_depth >= depth) sent_depth = depth - 1;
  return send_folders(depth - 1), true;
}

static const char *append(size_t length, const char *name) {
  snprintf(path + length, sizeof path - length, "/%s", name);
  return path + length + 1;
}

static void send_gone(uint32_t depth, const char *name, Inherited own) {
  if (is_sent(depth, own)) send_entry(GONE, &(struct stat){0}, depth, name, 0, false);
}

// Passes the marked entries that come before `until` in the folder in hand, which are gone.
static void pass_marked(uint32_t depth, uint16_t level, size_t length, Inherited above, const char *until) {
  while (next.level > level) advance();
  while (next.level == level && (!until || strcmp(next_name_marked, until) < 0)) {
    const char *name = append(length, next_name_marked);
    send_gone(depth, name, judge(above, name));
    do advance();
    while (next.level > level);
  }
}

static int compare_names(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static void walk(int folder, uint32_t depth, uint16_t level, Inherited above);

static void visit(int parent, const char *name, uint32_t depth, uint16_t level, Inherited above) {
  struct stat info;
  if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0) return;
  // Without shared files, Reins's own folders are on the image's file system.
  if (strcmp(path, "/reins") == 0) return;
  bool is_folder = S_ISDIR(info.st_mode);
  int fd = is_folder && info.st_dev == device ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW) : -1;
  // An overlay marks a folder that was removed and made again.
  bool is_opaque = fd >= 0 && is_upper && fgetxattr(fd, "user.overlay.opaque", NULL, 0) > 0;
  uint64_t time = (uint64_t)info.st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)info.st_ctim.tv_nsec;
  uint64_t own_part = is_folder ? (uint64_t)info.st_uid << 32 ^ info.st_gid : time ^ info.st_ino << 40 ^ (uint64_t)info.st_size << 20;
  uint64_t stamp = (own_part * 65599 + info.st_mode) << 1 | is_opaque;
  Inherited own = judge(above, name);
  if (mode == MARKING) {
    fwrite(&(Record){stamp, level, (uint16_t)strlen(name)}, sizeof(Record), 1, mark), fputs(name, mark);
  } else {
    own.was_marked = above.was_marked && next.level == level && strcmp(next_name_marked, name) == 0;
    bool has_changed = !own.was_marked || next.stamp != stamp;
    bool is_replaced = is_opaque && !(own.was_marked && next.stamp & 1);
    if (own.was_marked) advance();
    if (is_replaced) own.was_marked = false;
    if (has_changed && (is_replaced || (is_upper && S_ISCHR(info.st_mode) && info.st_rdev == 0))) send_gone(depth, name, own);
    bool is_setups = mode != ONLY && S_ISREG(info.st_mode) && info.st_size <= SMALL_BYTES_MAX && info.st_ctime >= started_at;
    if ((has_changed || is_setups) && !S_ISCHR(info.st_mode) && is_sent(depth, own)) {
      if (is_folder) send_entry(FOLDER, &info, sent_depth = depth, name, 0, true);
      else send_file(parent, name, &info, depth, true);
    }
  }
  if (fd < 0) return;
  folders[depth].info = info, folders[depth].is_real = true;
  folders[depth].name_start = (size_t)(name - path), folders[depth].name_end = strlen(path);
  walk(fd, depth + 1, level + 1, own);
  if (sent_depth >= depth) sent_depth = depth - 1;
}

// `depth` is that of the folder's entries in the archive, and `level` below their root in the mark. It closes the folder.
static void walk(int fd, uint32_t depth, uint16_t level, Inherited above) {
  DIR *folder = fdopendir(fd);
  if (!folder) die(path);
  size_t length = strlen(path), count = 0, room = 0;
  char **names = NULL;
  for (const char *name; depth < LEVELS_MAX && length < PATH_MAX && (name = next_name(folder));) {
    if (count == room && !(names = realloc(names, (room = 2 * room + 16) * sizeof *names))) die(path);
    if (!(names[count++] = strdup(name))) die(path);
  }
  if (count > 0) qsort(names, count, sizeof *names, compare_names);
  for (size_t index = 0; index < count; free(names[index++])) {
    if (above.was_marked) pass_marked(depth, level, length, above, names[index]);
    visit(fd, append(length, names[index]), depth, level, above);
  }
  if (above.was_marked) pass_marked(depth, level, length, above, NULL);
  path[length] = '\0';
  free(names), closedir(folder);
}

// `line` is the folder here, a space, and the path at which stages see it.
static void walk_root(char *line) {
  const char *source = strsep(&line, " ");
  struct stat info;
  int fd = open(source, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!line || fd < 0 || fstat(fd, &info) < 0) die(source);
  snprintf(path, PATH_MAX, "%s", strcmp(line, "/") == 0 ? "" : line);
  is_upper = strcmp(source, OWN_FOLDER "/upper") == 0, device = info.st_dev, sent_depth = 0;
  uint32_t depth = 1;
  for (size_t at = 0; path[at] && depth < LEVELS_MAX; at = folders[depth++].name_end) {
    folders[depth].info = (struct stat){.st_mode = 0755}, folders[depth].is_real = false;
    folders[depth].name_start = at + 1, folders[depth].name_end = at + 1 + strcspn(path + at + 1, "/");
  }
  // A record of level 0 stands before each root's.
  if (mode == MARKING) fwrite(&(Record){0}, sizeof(Record), 1, mark);
  else advance();
  walk(fd, depth, 1, (Inherited){.was_marked = mode != MARKING});
}

int tell_changes(const char *operand) {
  static const char *const MODES[] = {"mark", "all", "only", "except"};
  while (mode < EXCEPT && strcmp(operand, MODES[mode]) != 0) mode++;
  char *request = NULL, *roots[LINES_MAX] = {0};
  if (getdelim(&request, &(size_t){0}, '\0', stdin) < 0) return 1;
  size_t root_count = 0, pattern_count = 0, point_count = 0;
  for (char *line; (line = strsep(&request, "\n"));) {
    if (line[0] == 'r' && root_count < LINES_MAX - 1) roots[root_count++] = line + 1;
    if (line[0] == 'p' && line[1] && pattern_count < LINES_MAX - 1) patterns[pattern_count++] = line + 1;
    if (line[0] == 'm' && point_count < LINES_MAX - 1) mount_points[point_count++] = line + 1;
  }
  close(STDERR_FILENO);
  struct stat made_at_start;
  if (stat(PRIVATE_FOLDER, &made_at_start) == 0) started_at = made_at_start.st_ctime;
  if (!(mark = fopen(MARK_FILE, mode == MARKING ? "w" : "r"))) return 1;
  if (mode != MARKING) advance();
  for (char **root = roots; *root; root++) walk_root(*root);
  return fclose(mark) != 0 || end_archive();
}
