// Starts the root with exactly the streams, folder and environment that were asked for.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../channel.h"
#include "../sandbox/stage.h"
#include "posix.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

// Borrowing the keeper's memory makes a start quicker. macOS has withdrawn vfork, and a stage does too much.
#if defined __linux__ && !defined IN_SANDBOX
#define fork_to_execute vfork
#else
#define fork_to_execute fork
#endif

int root_stdio[3];

typedef struct {
  const char *step;
  int error;
} Failure;

bool report_failure(const char *step, int error) {
  channel_send("failed %s %d", step, error);
  return false;
}

// Without O_NONBLOCK, a FIFO that nobody has open would hang the keeper.
static int open_file(const char *path, int stream, int write_flags) {
  int flags = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | write_flags;
  return open(path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
}

int copy_owner_stream(int stream) { return fcntl(OWNER_STDIO_FD + stream, F_DUPFD_CLOEXEC, FIRST_FREE_FD); }

static int open_stream(const Stdio stdio[3], int stream, bool *awaits_owner) {
  const Stdio *wanted = &stdio[stream];
  switch (wanted->kind) {
    case STDIO_IGNORE:
      return open_file("/dev/null", stream, 0);
    case STDIO_INHERIT:
      return copy_owner_stream(stream);
    case STDIO_PIPE:
      return open_owner_pipe(stream, stream != STDIN_FILENO && strcmp(wanted->path, "late") == 0, awaits_owner);
    case STDIO_FILE:
    case STDIO_APPEND:
      // Always O_APPEND, so that two streams to one file do not overwrite each other.
      return open_file(wanted->path, stream, O_CREAT | O_APPEND | (wanted->kind == STDIO_FILE ? O_TRUNC : 0));
  }
  return -1;
}

bool tree_open_stdio(const Stdio stdio[3], bool *awaits_owner) {
  follow_owner();
  for (int stream = 0; stream < 3; stream++) {
    int fd = root_stdio[stream] = open_stream(stdio, stream, awaits_owner);
    if (fd < 0) return report_failure(STREAM_NAMES[stream], errno);
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
  }
  return true;
}

// As a shell does, runs a file with no `#!` line as a script.
static int execute_file(char *path, const Request *start) {
  execve(path, start->arguments, start->environment);
  if (errno != ENOEXEC) return errno;
  size_t count = 0;
  while (start->arguments[count]) count++;
  // Not on the heap, which may be the keeper's. The kernel has just accepted this many, so they fit.
  char *arguments[count + 2];
  memcpy(arguments + 1, start->arguments, (count + 1) * sizeof(char *));
  arguments[0] = "sh";
  arguments[1] = path;
  execve("/bin/sh", arguments, start->environment);
  return ENOEXEC;
}

// execvp is no use: it searches the keeper's PATH, and C libraries differ on scripts.
static int execute(const Request *start) {
  char path[PATH_MAX];
  const char *folders = DEFAULT_PATH;
  for (char **variable = start->environment; *variable; variable++) {
    if (strncmp(*variable, "PATH=", 5) == 0) folders = *variable + 5;
  }
  if (strchr(start->command, '/')) folders = "";

  int error = ENOENT;
  for (const char *folder = folders;; folder++) {
    int length = (int)strcspn(folder, ":");
    int size = snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", start->command);
    int found = size < (int)sizeof path ? execute_file(path, start) : ENAMETOOLONG;
    if (found == EACCES) error = found;
    else if (found != ENOENT && found != ENOTDIR) return found;
    folder += length;
    if (*folder == '\0') return error;
  }
}

static Failure become_root(const Request *start, pid_t group) {
  prepare_root();
  if (group == 0 || setpgid(0, group) < 0) setsid();
  for (int stream = 0; stream < 3; stream++) dup2(root_stdio[stream], stream);
  for (int fd = OWNER_STDIO_FD; start->lends_stdio && fd < FIRST_FREE_FD; fd++) fcntl(fd, F_SETFD, 0);
  if (!stage_confine(start)) return (Failure){"sandbox", errno};
  if (chdir(start->cwd) < 0) return (Failure){"cwd", errno};
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  return (Failure){"command", execute(start)};
}

pid_t launch_root(const Request *start, pid_t group) {
  if (!stage_begin(start)) return report_failure("process", errno), -1;
  // A successful exec closes this pipe unwritten.
  int report[2];
  if (pipe(report) < 0) return report_failure("process", errno), -1;
  for (int end = 0; end < 2; end++) fcntl(report[end], F_SETFD, FD_CLOEXEC);

  begin_usage();
  pid_t pid = fork_to_execute();
  Failure failure = {"process", errno};
  if (pid == 0) {
    failure = become_root(start, group);
    _exit(write(report[1], &failure, sizeof failure) < 0 ? 126 : 127);
  }
  close(report[1]);
  bool has_failed = pid < 0 || read(report[0], &failure, sizeof failure) > 0;
  // The keeper holds no end of any stream, or the other side would never see it close.
  close_from(FIRST_FREE_FD);
  if (!has_failed) return pid;
  if (pid > 0) waitpid(pid, NULL, 0);
  return report_failure(failure.step, failure.error), -1;
}
