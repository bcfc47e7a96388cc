// Ownership by a child subreaper: every orphan comes back here, so no children means an empty tree.
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../keeper.h"
#include "../posix/posix.h"
#include "../sandbox/stage.h"
#include "adoption.h"
#include "descendants.h"
#include "owner.h"
#include "pipes.h"

// The kernel's PID_MAX_LIMIT.
#define PIDS_MAX (1 << 22)
// Processes that end as fast as they are reaped must not keep the loop from its deadlines.
#define REAPS_AT_ONCE_MAX 1024

typedef struct {
  Visitor *visit;
  void *context;
} Listing;

const bool SYSTEM_WAKES_FOR_DESCENDANTS = true;

static Owner owner;
static pid_t root_pid;
static bool has_more_to_reap, is_deferential;
// Open if the owner was in the terminal's foreground when the root joined it.
static int terminal = -1;
// One bit a pid, in pages that cost nothing until they are touched. It only saves asking twice.
static unsigned char was_asked[PIDS_MAX / 8];

// By number, because musl's functions of these names do nothing.
static bool set_policy(int policy) { return syscall(SYS_sched_setscheduler, 0, policy, &(int){0}) == 0; }

void become_keeper(Owner new_owner, int connection) {
  owner = new_owner;
  if (connection != CONTROL_FD) dup3(connection, CONTROL_FD, O_CLOEXEC);
  close_from(FIRST_FREE_FD);
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Otherwise each request wakes the keeper on the owner's processor, and the owner waits for the whole start.
  is_deferential = syscall(SYS_sched_getscheduler, 0) == SCHED_OTHER && set_policy(SCHED_BATCH);
  keep_trees(owner.has_one_tree || owner.waiting_root ? 1 : INT64_MAX);
}

// Node can only read its umask by changing it, under the feet of its other threads.
void follow_owner(void) {
  int folder = proc_open(owner.pid);
  int64_t mask = proc_read_number(folder, "status", "\nUmask:", 8);
  if (mask != UNKNOWN) umask((mode_t)mask);
  close(folder);
}

int open_owner_pipe(int stream, bool may_be_late, bool *awaits_owner) {
  if (owner.has_one_tree) return copy_owner_stream(stream);
  *awaits_owner |= !may_be_late;
  return open_shared_pipe(stream, may_be_late);
}

void prepare_root(void) {
  // In case the keeper and the fork server are killed together.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (is_deferential) set_policy(SCHED_OTHER);
}

static int open_terminal(void) { return open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

bool tree_start(const Request *start, int64_t *pid, bool *shares_terminal) {
  int probe = start->foreground && owner.group > 0 ? open_terminal() : -1;
  *shares_terminal = probe >= 0 && tcgetpgrp(probe) == owner.group;
  *pid = root_pid = owner.waiting_root ? hand_over(start, owner.waiting_root) : launch_root(start, probe >= 0 ? owner.group : 0);
  if (owner.has_one_tree) close_from(OWNER_STDIO_FD);
  if (*shares_terminal) terminal = open_terminal();
  if (root_pid <= 0) forget_silent_pipes();
  return root_pid > 0;
}

void tree_finish(void) {
  forget_silent_pipes();
  if (terminal < 0) return;
  // A shell in the tree may have taken the terminal, and been killed before it could give it back.
  pid_t holder = tcgetpgrp(terminal);
  if (holder > 1 && kill(-holder, 0) < 0 && errno == ESRCH) tcsetpgrp(terminal, owner.group);
  close(terminal);
  terminal = -1;
}

void system_wait(int64_t deadline_ms) {
  if (!has_more_to_reap) wait_for_activity(deadline_ms, silent_pipes());
}

static bool reap_ended(Root *root) {
  has_more_to_reap = false;
  for (int reaped = 0; reaped < REAPS_AT_ONCE_MAX; reaped++) {
    int status;
    pid_t pid = reap_counted(-1, &status, WNOHANG | __WALL);
    if (pid <= 0) return pid < 0 && errno == ECHILD;
    was_asked[pid / 8] &= (unsigned char)~(1 << pid % 8);
    // A root that asked to be traced reports its stops here too.
    if (pid != root_pid || root->has_ended || WIFSTOPPED(status)) continue;
    bool has_exited = WIFEXITED(status);
    *root = (Root){true, has_exited ? WEXITSTATUS(status) : UNKNOWN, has_exited ? UNKNOWN : WTERMSIG(status), NULL};
    stage_note_root_end();
  }
  has_more_to_reap = true;
  return false;
}

// In this order, so that the owner hears of all that a process wrote before it hears of its end.
bool tree_reap(Root *root) {
  bool is_empty = reap_ended(root);
  announce_written_pipes();
  return is_empty;
}

static bool list_if_alive(const Descendant *descendant, void *context) {
  const Listing *listing = context;
  const Process *process = &descendant->status.process;
  if (descendant->status.is_alive && !is_stage_reaper(process->pid)) listing->visit(process, listing->context);
  return true;
}

void tree_list(Visitor *visit, void *context) { walk_descendants(list_if_alive, &(Listing){visit, context}); }

static bool add_proportional_bytes(const Descendant *descendant, void *total) {
  int64_t kibibytes = proc_read_number(descendant->folder, "smaps_rollup", "\nPss:", 10);
  *(int64_t *)total += kibibytes == UNKNOWN ? descendant->status.process.memory_bytes : kibibytes * 1024;
  return true;
}

int64_t confirm_memory_bytes(int64_t resident_bytes) {
  int64_t proportional_bytes = 0;
  walk_descendants(add_proportional_bytes, &proportional_bytes);
  return proportional_bytes < resident_bytes ? proportional_bytes : resident_bytes;
}

static bool ask(const Descendant *descendant, void *signal) {
  int64_t pid = descendant->status.process.pid;
  was_asked[pid / 8] |= (unsigned char)(1 << pid % 8);
  signal_descendant(descendant, *(int *)signal);
  signal_descendant(descendant, SIGCONT);
  return true;
}

bool tree_ask(int signal) {
  walk_descendants(ask, &signal);
  return true;
}

// What an asked process starts in order to clean up is left to finish, for as long as its parent lives.
static bool ask_if_new(const Descendant *descendant, void *signal) {
  int64_t pid = descendant->status.process.pid;
  return is_stage_reaper(pid) || (!(was_asked[pid / 8] & 1 << pid % 8) && ask(descendant, signal));
}

void tree_ask_orphans(void) { walk_descendants(ask_if_new, &(int){SIGTERM}); }

static bool kill_descendant(const Descendant *descendant, void *context) {
  (void)context;
  signal_descendant(descendant, SIGKILL);
  return true;
}

void tree_kill(void) { walk_descendants(kill_descendant, NULL); }
