#include "pipes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../channel.h"

static unsigned silent;

static void announce(int stream, int fd) {
  struct stat info = {0};
  fstat(fd, &info);
  channel_send("pipe %d %d %d %ju", stream, getpid(), fd, (uintmax_t)info.st_ino);
}

int open_shared_pipe(int stream, bool is_late) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) return -1;
  bool root_reads = stream == STDIN_FILENO;
  if (is_late) {
    // The keeper has no other use for its own stdout and stderr. The end stays there until the next tree's replaces it.
    if (dup2(ends[0], stream) < 0) return -1;
    silent |= 1U << stream;
  } else {
    announce(stream, ends[root_reads]);
  }
  return ends[!root_reads];
}

unsigned silent_pipes(void) { return silent; }

void announce_written_pipes(void) {
  struct pollfd pipes[] = {{STDOUT_FILENO, POLLIN, 0}, {STDERR_FILENO, POLLIN, 0}};
  if (!silent || poll(pipes, 2, 0) <= 0) return;
  for (const struct pollfd *end = pipes; end < pipes + 2; end++) {
    if (!end->revents || !(silent & 1U << end->fd)) continue;
    silent &= ~(1U << end->fd);
    if (end->revents & POLLIN) announce(end->fd, end->fd);
  }
}

void forget_silent_pipes(void) { silent = 0; }
