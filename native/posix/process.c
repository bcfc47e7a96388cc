// The keeper's own process: its signals, descriptors, clock and control channel.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "../channel.h"
#include "posix.h"

// Some systems refuse a longer timeout.
#define WAIT_MS_MAX 86400000

static void interrupt_wait(int signal) { (void)signal; }

pid_t stand_apart(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  // An ignored signal would stay ignored in the root.
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = interrupt_wait}, NULL);

  close_from(FIRST_FREE_FD);
  for (int fd = CONTROL_FD; fd < FIRST_FREE_FD; fd++) {
    if (fcntl(fd, F_GETFD) < 0) dup2(STDIN_FILENO, fd);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  pid_t owner_group = getpgrp();
  setpgid(0, 0);
  return owner_group;
}

void close_from(int first_fd) {
#ifdef SYS_close_range
  if (syscall(SYS_close_range, first_fd, ~0U, 0) == 0) return;
#endif
  DIR *open_fds = opendir("/dev/fd");
  if (!open_fds) return;
  for (struct dirent *entry; (entry = readdir(open_fds));) {
    int fd = atoi(entry->d_name);
    if (fd >= first_fd && fd != dirfd(open_fds)) close(fd);
  }
  closedir(open_fds);
}

int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

sigset_t waiting_mask(void) {
  sigset_t mask;
  sigfillset(&mask);
  sigdelset(&mask, SIGCHLD);
  return mask;
}

void wait_for_activity(int64_t deadline_ms, unsigned pipes) {
  int64_t wait_ms = deadline_ms - now_ms();
  if (wait_ms <= 0) return;
  if (wait_ms > WAIT_MS_MAX) wait_ms = WAIT_MS_MAX;
  fd_set readable;
  FD_ZERO(&readable);
  if (!channel_is_closed()) FD_SET(CONTROL_FD, &readable);
  for (int fd = 0; fd < CONTROL_FD; fd++) {
    if (pipes & 1U << fd) FD_SET(fd, &readable);
  }
  sigset_t mask = waiting_mask();
  struct timespec timeout = {wait_ms / 1000, wait_ms % 1000 * 1000000};
  pselect(CONTROL_FD + 1, &readable, NULL, NULL, &timeout, &mask);
}

ptrdiff_t control_read(char *buffer, size_t size) {
  ssize_t count = recv(CONTROL_FD, buffer, size, MSG_DONTWAIT);
  if (count > 0) return count;
  return count < 0 && errno == EAGAIN ? 0 : -1;
}

// A failure means that the owner is gone, which the next read finds too.
void control_write(const char *text, size_t size) {
  for (ssize_t count; size > 0 && (count = write(CONTROL_FD, text, size)) > 0; text += count) {
    size -= (size_t)count;
  }
}
