#include "descendants.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// Each level holds a descriptor. What lies deeper comes within reach as the levels above it end.
#define DEPTH_MAX 2048

typedef struct {
  DescendantVisitor *visit;
  void *context;
  pid_t self;
} Walk;

// The pid was read from a list, and may have been reused since. The open folder pins whoever has it now;
// that one is ours if its parent is. The parent's own pid counts only while the parent is unreaped.
static bool confirm(const Walk *walk, const Descendant *parent, pid_t pid, Descendant *found) {
  *found = (Descendant){.folder = proc_open(pid), .is_child = !parent};
  if (found->folder < 0 || !proc_read_status(found->folder, &found->status)) {
    // /proc can hide a child, such as a setuid one. It is still a child.
    found->status = (Status){.process = {.pid = pid, .parent_pid = walk->self}, .is_alive = true};
    return found->is_child;
  }
  int64_t parent_pid = found->status.process.parent_pid;
  found->is_child = parent_pid == walk->self;
  if (found->is_child) return true;
  return parent && parent_pid == parent->status.process.pid && faccessat(parent->folder, "stat", F_OK, 0) == 0;
}

static void walk_children(const Walk *walk, const Descendant *parent, char *children, int depth) {
  char *cursor = children;
  for (pid_t pid; cursor && (pid = (pid_t)strtol(cursor, &cursor, 10)) > 0;) {
    Descendant child;
    if (confirm(walk, parent, pid, &child)) {
      // Read before the visit, which may end the process and so empty its list.
      char *below = depth < DEPTH_MAX ? proc_read_children(child.folder, &child.status) : NULL;
      if (walk->visit(&child, walk->context)) walk_children(walk, &child, below, depth + 1);
      free(below);
    }
    if (child.folder >= 0) close(child.folder);
  }
}

bool walk_descendants(DescendantVisitor *visit, void *context) {
  Walk walk = {visit, context, getpid()};
  int folder = proc_open(walk.self);
  char *children = proc_read_children(folder, &(Status){.process.pid = walk.self});
  close(folder);
  if (!children) return false;
  walk_children(&walk, NULL, children, 0);
  free(children);
  return true;
}

void signal_descendant(const Descendant *descendant, int signal) {
  if (descendant->is_child) kill((pid_t)descendant->status.process.pid, signal);
  else syscall(SYS_pidfd_send_signal, descendant->folder, signal, NULL, 0);
}
