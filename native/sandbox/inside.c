// A sandbox's first process. It forks a keeper for each stage, passes connections on to Reins, and ends when Reins
// hangs up, whereupon the kernel ends everything else in the sandbox.
#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../linux/owner.h"
#include "../posix/posix.h"
#include "sandbox.h"

// Connections beyond what this many processes can carry wait for their turn.
#define CHILDREN_MAX 256
#define WAIT_FOR_ROOM_MS 20

static const struct sockaddr_un OWNER = {AF_UNIX, OWN_FOLDER "/owner.sock"};
static const struct sockaddr_un KEEPERS = {AF_UNIX, OWN_FOLDER "/keepers.sock"};

static int connect_to_owner(void) {
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  return connect(fd, (const struct sockaddr *)&OWNER, sizeof OWNER) == 0 ? fd : -1;
}

static int listen_at(int family, const void *address, socklen_t size) {
  int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0) die("listening in the sandbox");
  return fd;
}

// Returns 1 if it made a process.
static int forward(int from, int to) {
  pid_t pid = fork();
  if (pid != 0) return pid > 0;
  if (pour(from, to)) _exit(shutdown(to, SHUT_WR));
  shutdown(from, SHUT_RDWR);
  _exit(shutdown(to, SHUT_RDWR));
}

static int relay(int client) {
  int owner = connect_to_owner();
  if (owner < 0) return 0;
  setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  int count = forward(client, owner) + forward(owner, client);
  if (count < 2) shutdown(client, SHUT_RDWR);
  close(owner);
  return count;
}

static int fork_keeper(int connection) {
  pid_t pid = fork();
  if (pid != 0) return pid > 0;
  become_keeper((Owner){0}, connection);
  _exit(0);
}

static int tell_unlinked_bytes(int owner) {
  pid_t pid = fork();
  if (pid != 0) return pid > 0;
  _exit(dprintf(owner, "%ju\n", (uintmax_t)unlinked_bytes()) < 0);
}

// The relay's port, or 0 for none; then the steps that make what every stage sees.
int serve_inside(char **arguments) {
  for (int stream = 0; stream < 3; stream++) dup2(stream, OWNER_STDIO_FD + stream);
  stand_apart();
  umask(022);
  // No namespace covers the keys of the user's session.
  syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
  // For a plain user, bubblewrap leaves the mounts to a user namespace above this one.
  if (unshare(CLONE_NEWNS) < 0 || !take_steps(arguments + 1)) die("setting up the sandbox");

  uint16_t port = (uint16_t)atoi(arguments[0]);
  struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int keepers = listen_at(AF_UNIX, &KEEPERS, sizeof KEEPERS);
  int clients = port ? listen_at(AF_INET, &loopback, sizeof loopback) : -1;
  chmod(KEEPERS.sun_path, 0666);
  int lifeline = connect_to_owner();
  if (lifeline < 0) die("reaching Reins");

  for (int children = 0;;) {
    while (waitpid(-1, NULL, WNOHANG) > 0) children--;
    bool has_room = children < CHILDREN_MAX;
    struct pollfd watched[] = {{lifeline, POLLIN, 0}, {keepers, POLLIN, 0}, {has_room ? clients : -1, POLLIN, 0}};
    poll(watched, 3, has_room ? -1 : WAIT_FOR_ROOM_MS);
    if (watched[0].revents) {
      if (read(lifeline, &(char){0}, 1) <= 0) return 0;
      children += tell_unlinked_bytes(lifeline);
    }
    for (int index = 1; index < 3; index++) {
      int fd = watched[index].revents ? accept4(watched[index].fd, NULL, NULL, SOCK_CLOEXEC) : -1;
      if (fd < 0) continue;
      children += watched[index].fd == keepers ? fork_keeper(fd) : relay(fd);
      close(fd);
    }
  }
}
