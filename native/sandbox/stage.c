#include "stage.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../posix/posix.h"
#include "sandbox.h"

// The stage can send it too, but is not believed. Unlike a plain signal, this one is never merged with theirs.
#define ROOT_HAS_ENDED SIGRTMIN

// What the owner says of a stage.
enum { USER, TRAITS, STEPS };

// 0 for a stage that stays in the sandbox's own process space, above those of the others.
static pid_t reaper;

// Nothing in the stage can signal, trace or look into this process.
static _Noreturn void reap_orphans(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 0);
  close_from(0);
  sigset_t all;
  sigfillset(&all);
  for (bool has_root_ended = false;;) {
    siginfo_t info;
    // A sender outside the stage has no pid in it.
    if (sigwaitinfo(&all, &info) == ROOT_HAS_ENDED && info.si_code == SI_USER && info.si_pid == 0) has_root_ended = true;
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG | __WALL)) > 0) continue;
    if (reaped < 0 && has_root_ended) _exit(0);
  }
}

// The root is forked next. It is in that space and yet the keeper's own child, so its end is observed as it was.
bool stage_begin(const Request *start) {
  char **given = start->confinement;
  if (!given[USER] || !given[TRAITS]) return errno = EINVAL, false;
  if (strstr(given[TRAITS], "sees-stages")) return true;
  reaper = unshare(CLONE_NEWPID) == 0 ? fork() : -1;
  if (reaper == 0) reap_orphans();
  return reaper > 0;
}

bool is_stage_reaper(int64_t pid) { return pid == reaper; }

void stage_note_root_end(void) {
  if (reaper > 0) kill(reaper, ROOT_HAS_ENDED);
}

// Where the kernel limits a sandbox's memory, it must kill the stage and spare the keeper.
static void offer_to_oom_killer(void) {
  int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (write(fd, "1000", 4) >= 0) close(fd);
}

bool stage_confine(const Request *start) {
  char **given = start->confinement;
  if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) return false;
  struct stat owner;
  if (stat(OWN_FOLDER, &owner) < 0 || !mount_own_proc() || !take_steps(given + STEPS)) return false;
  offer_to_oom_killer();
  bool is_root_of_image = strstr(given[TRAITS], "image");
  if (!cover_folder(PRIVATE_FOLDER) || !filter_system_calls()) return false;
  return become_user(given[USER], &owner, is_root_of_image, start->environment);
}
