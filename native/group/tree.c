// Ownership by a process group, for macOS. Whatever leaves the group has escaped.
// The root stays unreaped until the end, so that the group's id cannot pass to a stranger.
#include <sys/wait.h>

#include "../keeper.h"
#include "../posix/posix.h"
#include "../role.h"
#include "members.h"

const bool SYSTEM_WAKES_FOR_DESCENDANTS = false;

static pid_t root_pid;

// Node made the pipe when it started this keeper.
int open_owner_pipe(int stream, bool may_be_late, bool *awaits_owner) {
  (void)may_be_late, (void)awaits_owner;
  return copy_owner_stream(stream);
}

// The owner has just started this keeper.
void follow_owner(void) {}

void prepare_root(void) {}

// The root cannot join the terminal's foreground group: it has to lead its own.
bool tree_start(const Request *start, int64_t *pid, bool *shares_terminal) {
  *shares_terminal = false;
  *pid = root_pid = launch_root(start, 0);
  // Among these are the root's pipes, which the owner would otherwise never see close.
  close_from(OWNER_STDIO_FD);
  return root_pid > 0;
}

void tree_finish(void) { reap_counted(root_pid, &(int){0}, 0); }

void system_wait(int64_t deadline_ms) { wait_for_activity(deadline_ms, 0); }

static void note_member(const Process *process, void *has_members) {
  (void)process;
  *(bool *)has_members = true;
}

static bool is_group_empty(void) {
  bool has_members = false;
  return list_group(root_pid, note_member, &has_members) && !has_members;
}

bool tree_reap(Root *root) {
  if (!root->has_ended) {
    siginfo_t end = {0};
    waitid(P_PID, (id_t)root_pid, &end, WEXITED | WNOHANG | WNOWAIT);
    // macOS reports a stop here too.
    bool has_exited = end.si_code == CLD_EXITED, was_killed = end.si_code == CLD_KILLED || end.si_code == CLD_DUMPED;
    if (end.si_pid == 0 || !(has_exited || was_killed)) return false;
    *root = (Root){true, has_exited ? end.si_status : UNKNOWN, was_killed ? end.si_status : UNKNOWN, NULL};
  }
  if (!is_group_empty()) return false;
  // A list can miss a process that is just being forked. A signal to the group cannot.
  tree_kill();
  return is_group_empty();
}

void tree_list(Visitor *visit, void *context) { list_group(root_pid, visit, context); }

int64_t confirm_memory_bytes(int64_t resident_bytes) { return resident_bytes; }

bool tree_ask(int signal) {
  killpg(root_pid, signal);
  killpg(root_pid, SIGCONT);
  return true;
}

// Orphans go to init, unseen.
void tree_ask_orphans(void) {}

void tree_kill(void) { killpg(root_pid, SIGKILL); }

int main(int count, char **arguments) {
  Role role = role_from(count, arguments);
  if (role == ROLE_NONE) return 2;
  stand_apart();
  if (role == ROLE_HELLO) say_hello("process-group");
  else keep_trees(1);
  return 0;
}
