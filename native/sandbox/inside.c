// A sandbox's first process. It serves its owner over one stream, and ends with that stream, whereupon the kernel
// ends everything else in the sandbox.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../linux/owner.h"
#include "../posix/posix.h"
#include "archive.h"
#include "network.h"
#include "sandbox.h"
#include "stream.h"

// Connections beyond these wait for their turn.
#define CLIENTS_MAX 256
#define PORTS_MAX 64
// The owner numbers its channels from 0, and this process its own from here.
#define FIRST_CLIENT_ID 0x80000000u

// No stage sees it.
static const struct sockaddr_un ATTACH = {AF_UNIX, OWN_FOLDER "/attach"};

// On the sandbox's loopback, these lead to the owner.
static struct {
  uint16_t port;
  int fd;
} listeners[PORTS_MAX];
static size_t listener_count;

static int listen_at(int family, const void *address, socklen_t size) {
  int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0) die("listening in the sandbox");
  return fd;
}

// `piped` has the digit of each of the root's streams that is a channel. For the others it has what the engine lent.
static void open_keeper(uint32_t id, const char *piped) {
  int control[2] = {-1, -1}, pipes[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
  bool is_ready = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) == 0;
  for (int stream = 0; stream < 3; stream++) {
    if (!strchr(piped, '0' + stream)) continue;
    // Any user of the image may open it again, as /dev/stdout.
    is_ready &= pipe2(pipes[stream], O_CLOEXEC) == 0 && fchmod(pipes[stream][0], 0666) == 0;
    channel_add(id + 1 + (uint32_t)stream, stream ? TO_OUTPUT : TO_INPUT, pipes[stream][!stream]);
  }
  if (is_ready && fork() == 0) {
    for (int stream = 0; stream < 3; stream++) dup3(pipes[stream][!!stream], OWNER_STDIO_FD + stream, O_CLOEXEC);
    become_keeper((Owner){.has_one_tree = true}, control[1]);
    _exit(0);
  }
  for (int stream = 0; stream < 3; stream++) close(pipes[stream][!!stream]);
  close(control[1]);
  channel_add(id, TO_KEEPER, control[0]);
}

static int tell_unlinked_bytes(const char *operand) {
  (void)operand;
  return dprintf(STDOUT_FILENO, "%ju\n", (uintmax_t)unlinked_bytes()) < 0;
}

// "rw" or "ro", a source with no space in it, and where every stage is to see it from now on, with spaces between.
static int mount_for_all(const char *operand) {
  char *target = strdup(operand), *access = strsep(&target, " "), *source = strsep(&target, " ");
  char *sealing = strcmp(access, "rw") == 0 ? NULL : "seal";
  return !take_steps((char *[]){"bind", target, source, sealing, target, "", NULL}) || !write_all(STDOUT_FILENO, "done", 4);
}

// Each runs in a process of its own, with the channel as its standard streams.
static const struct {
  const char *name;
  int (*serve)(const char *operand);
} SERVICES[] = {{"unlinked", tell_unlinked_bytes}, {"put", put_folder},    {"get", get_from_folder},
                {"changes", tell_changes},         {"mount", mount_for_all}, {"free", tell_free_bytes},
                {"written", tell_written_bytes}};

bool open_service(uint32_t id, const char *name, const char *operand) {
  if (strcmp(name, "keeper") == 0) return open_keeper(id, operand), true;
  if (strcmp(name, "connect") == 0) return channel_add(id, TO_PEER, network_connect(operand)), true;
  for (size_t index = 0; index < sizeof SERVICES / sizeof *SERVICES; index++) {
    if (strcmp(name, SERVICES[index].name) != 0) continue;
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && fork() == 0) {
      for (int stream = 0; stream < 3; stream++) dup2(ends[1], stream);
      close_from(3);
      _exit(SERVICES[index].serve(operand));
    }
    close(ends[1]);
    return channel_add(id, TO_SERVICE, ends[0]), true;
  }
  return false;
}

static void accept_client(int listener, uint16_t port) {
  static uint32_t count;
  int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  // Out of descriptors or memory: the listener stays readable, so do not spin on it.
  if (fd < 0 && errno != EAGAIN) usleep(1000);
  if (fd < 0) return;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  uint32_t id = FIRST_CLIENT_ID | count++;
  stream_send(FRAME_OPEN, id, &port, sizeof port);
  channel_add(id, TO_CLIENT, fd);
}

static bool may_accept(void) { return stream_has_room() && count_channels(TO_CLIENT) < CLIENTS_MAX; }

static void serve(int owners, int64_t patience_ms) {
  enum { INPUT, OUTPUT, OWNERS, PACKETS, CLIENTS = PACKETS + PACKET_SOURCES };
  static struct pollfd watched[CLIENTS + PORTS_MAX + CHANNELS_MAX];
  struct pollfd *clients = watched + CLIENTS, *channels = clients + listener_count;
  sigset_t mask = waiting_mask();
  for (int64_t heard_at = now_ms();; stream_write()) {
    int64_t left_ms = heard_at + patience_ms - now_ms();
    if (patience_ms ? left_ms <= 0 : !stream_is_attached()) return;
    stream_watch(watched);
    network_watch(watched + PACKETS);
    for (size_t at = 0; at < listener_count; at++) clients[at] = (struct pollfd){may_accept() ? listeners[at].fd : -1, POLLIN, 0};
    watched[OWNERS] = (struct pollfd){owners, POLLIN, 0};
    size_t count = channels_watch(channels);
    struct timespec timeout = {left_ms / 1000, left_ms % 1000 * 1000000};
    ppoll(watched, CLIENTS + listener_count + count, patience_ms ? &timeout : NULL, &mask);
    while (waitpid(-1, NULL, WNOHANG) > 0) continue;
    channels_serve(channels, count);
    network_serve(watched + PACKETS);
    for (size_t at = 0; at < listener_count; at++) {
      if (clients[at].revents && may_accept()) accept_client(listeners[at].fd, listeners[at].port);
    }
    if (watched[INPUT].revents) heard_at = now_ms();
    if (watched[INPUT].revents && !stream_read()) return;
    int owner = watched[OWNERS].revents ? accept4(owners, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (owner >= 0) stream_attach(owner, fcntl(owner, F_DUPFD_CLOEXEC, FIRST_FREE_FD));
  }
}

// Its address, and then ports of its loopback, with commas between. Without an address, the engine's network stays.
static void open_network(char *given) {
  const char *address = strsep(&given, ",");
  if (*address) network_open((struct in_addr){inet_addr(address)});
  for (; given && listener_count < PORTS_MAX; listener_count++) {
    uint16_t port = listeners[listener_count].port = (uint16_t)atoi(strsep(&given, ","));
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listeners[listener_count].fd = listen_at(AF_INET, &loopback, sizeof loopback);
  }
  if (given) errno = E2BIG, die("the ports of localhost in --network");
}

static bool has_own_mounts(void) { return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0; }

// Only the end of a process 1 ends all the others. An engine of the user's own may have started this one as any other.
static void become_first(void) {
  pid_t pid = unshare(CLONE_NEWPID | CLONE_NEWIPC) == 0 ? fork() : -1;
  if (pid < 0) die("making the sandbox's namespaces, which takes root with CAP_SYS_ADMIN");
  if (pid > 0) {
    int status;
    _exit(waitpid(pid, &status, 0) < 0 || !WIFEXITED(status) ? 1 : WEXITSTATUS(status));
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Only now, since what an engine runs later joins the parent's mounts, and needs the parent's /proc.
  if (!has_own_mounts() || mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0) die("mounting /proc");
}

// Its own network, or nothing; how long it waits for an owner that is away; the steps that make what every stage sees.
int serve_inside(char **arguments) {
  int64_t patience_ms = atoi(arguments[1]);
  // What an engine runs to attach again must be outside the sandbox's processes, where no stage can signal it.
  if (getpid() != 1 || patience_ms) become_first();
  // Streams that the engine has not lent are /dev/null.
  for (int fd = 0; fd < FIRST_FREE_FD;) {
    if ((fd = open("/dev/null", O_RDWR)) < 0) die("/dev/null");
  }
  stand_apart();
  // No keeper may hold the stream, so it moves to descriptors that they close.
  int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, FIRST_FREE_FD), output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
  dup2(CONTROL_FD, STDIN_FILENO), dup2(CONTROL_FD, STDOUT_FILENO);
  umask(022);
  // No namespace covers the keys of the user's session.
  syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
  open_network(arguments[0]);
  // For a plain user, bubblewrap leaves the mounts to a user namespace above this one.
  if (!has_own_mounts() || !take_steps(arguments + 2)) die("setting up the sandbox");

  if (patience_ms) unlink(ATTACH.sun_path);
  int owners = patience_ms ? listen_at(AF_UNIX, &ATTACH, sizeof ATTACH) : -1;
  stream_attach(input, output);
  serve(owners, patience_ms);
  return 0;
}

// An engine runs this in the sandbox when a connection has dropped. Its stdin and stdout carry the stream on.
int attach_again(char **arguments) {
  (void)arguments;
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(fd, (const struct sockaddr *)&ATTACH, sizeof ATTACH) < 0) die("attaching to the sandbox");
  pid_t pid = fork();
  if (pid < 0) die("fork");
  if (pid == 0) pour(STDIN_FILENO, fd), _exit(shutdown(fd, SHUT_WR));
  pour(fd, STDOUT_FILENO);
  return kill(pid, SIGKILL);
}
