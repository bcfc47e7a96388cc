// The fork server: one for each Node process. It forks a keeper for each connection, and is the
// subreaper behind them all, so that the tree of a keeper that is killed falls to it. Started for one tree,
// it listens for nothing, and its channel is its only connection.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../channel.h"
#include "../posix/posix.h"
#include "../role.h"
#include "descendants.h"
#include "owner.h"

#define SWEEP_EVERY_MS 20

typedef enum { UNUSED, KEPT, SWEEPING, OVER } ConnectionState;

// The server keeps each connection open beside its keeper, to speak for one that is killed.
typedef struct {
  ConnectionState state;
  pid_t keeper;
  bool has_hung_up;
} Connection;

static Owner owner;
static int events, listener = -1;
// Indexed by descriptor.
static Connection *connections;
static int capacity, open_count;
static bool is_sweeping;

static bool watch(int fd, uint32_t wanted) {
  return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){wanted, {.fd = fd}}) == 0;
}

static void drop(int fd) {
  epoll_ctl(events, EPOLL_CTL_DEL, fd, NULL);
  close(fd);
}

static void close_if_over(int fd) {
  if (connections[fd].state != OVER || !connections[fd].has_hung_up) return;
  connections[fd].state = UNUSED;
  open_count--;
  drop(fd);
}

static void conclude(int fd, const char *last_words) {
  send(fd, last_words, strlen(last_words), MSG_DONTWAIT);
  connections[fd].state = OVER;
  close_if_over(fd);
}

static int connection_of(int64_t keeper) {
  for (int fd = 0; fd < capacity; fd++) {
    if (connections[fd].state == KEPT && connections[fd].keeper == keeper) return fd;
  }
  return -1;
}

static bool make_room(int fd) {
  if (fd < capacity) return true;
  Connection *grown = realloc(connections, 2 * (size_t)fd * sizeof *grown);
  if (!grown) return false;
  memset(grown + capacity, 0, (size_t)(2 * fd - capacity) * sizeof *grown);
  connections = grown;
  capacity = 2 * fd;
  return true;
}

// Anyone can connect to an abstract socket.
static bool is_owner(int fd) {
  struct ucred peer;
  return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.pid == owner.pid;
}

// `keeper` is 0 unless a warm worker has forked one already.
static void add_keeper(int fd, pid_t keeper) {
  if (!make_room(fd) || !watch(fd, EPOLLRDHUP | EPOLLONESHOT)) {
    close(fd);
    return;
  }
  if (keeper == 0) keeper = fork();
  if (keeper == 0) {
    become_keeper(owner, fd);
    _exit(0);
  }
  connections[fd] = (Connection){KEPT, keeper, false};
  open_count++;
  if (keeper > 0) return;
  char failure[32];
  snprintf(failure, sizeof failure, "failed process %d\n", errno);
  conclude(fd, failure);
}

static void accept_connection(void) {
  int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  // Out of descriptors or memory: the listener stays readable, so do not spin on it.
  if (fd < 0 && errno != EAGAIN) usleep(SWEEP_EVERY_MS * 1000);
  if (fd < 0) return;
  if (is_owner(fd)) add_keeper(fd, 0);
  else close(fd);
}

// An owner that closes only its own half has given up on the keeper, and still listens for the sweep.
static void note_hang_up(int fd, bool is_half) {
  connections[fd].has_hung_up = true;
  if (is_half && connections[fd].state == KEPT) kill(connections[fd].keeper, SIGKILL);
  close_if_over(fd);
}

static void reap(void) {
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
    int fd = connection_of(pid);
    if (fd < 0) continue;
    if (WIFSTOPPED(status)) {
      kill(pid, SIGCONT);
    } else if (status == 0) {
      connections[fd] = (Connection){OVER, 0, true};
      close_if_over(fd);
    } else {
      connections[fd].state = SWEEPING;
      is_sweeping = true;
    }
  }
}

static bool kill_unless_kept(const Descendant *descendant, void *found_any) {
  if (descendant->is_child && connection_of(descendant->status.process.pid) >= 0) return false;
  signal_descendant(descendant, SIGKILL);
  return *(bool *)found_any = true;
}

static void sweep(void) {
  is_sweeping = false;
  if (!walk_descendants(kill_unless_kept, &is_sweeping)) {
    is_sweeping = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
  }
  for (int fd = 0; fd < capacity && !is_sweeping; fd++) {
    if (connections[fd].state == SWEEPING) conclude(fd, "swept\n");
  }
}

// Lasts as long as the owner's channel, and then as long as any tree.
static void serve(void) {
  sigset_t mask = waiting_mask();
  while (listener >= 0 || open_count > 0) {
    struct epoll_event event;
    if (epoll_pwait(events, &event, 1, is_sweeping ? SWEEP_EVERY_MS : -1, &mask) > 0) {
      if (event.data.fd == listener) {
        accept_connection();
      } else if (event.data.fd == CONTROL_FD && !owner.has_one_tree) {
        drop(listener);
        listener = -1;
      } else {
        note_hang_up(event.data.fd, !(event.events & EPOLLHUP));
      }
    }
    reap();
    if (is_sweeping) sweep();
  }
}

// The name fills the address, because versions of Node differ on whether they pad a shorter one.
static bool listen_privately(struct sockaddr_un *address) {
  unsigned char *name = (unsigned char *)address->sun_path + 1;
  size_t length = sizeof address->sun_path - 1;
  if (getrandom(name, length, 0) != (ssize_t)length) return false;
  for (size_t index = 0; index < length; index++) name[index] = (unsigned char)('a' + name[index] % 26);
  listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  return bind(listener, (struct sockaddr *)address, sizeof *address) == 0 && listen(listener, SOMAXCONN) == 0 &&
         watch(listener, EPOLLIN) && watch(CONTROL_FD, EPOLLRDHUP | EPOLLONESHOT);
}

static const char *set_up(void) {
  char self[16] = "";
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) return "this kernel or emulator has no child subreapers";
  if (readlink("/proc/self", self, sizeof self - 1) < 0 || atoi(self) != getpid()) {
    return "/proc is not mounted for this pid namespace";
  }
  if (access("/proc/thread-self/children", R_OK) < 0) return "this kernel lacks CONFIG_PROC_CHILDREN";
  // The server must not keep the owner's folder from being unmounted.
  return chdir("/") < 0 || (events = epoll_create1(EPOLL_CLOEXEC)) < 0 ? strerror(errno) : NULL;
}

static const char *greet(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (!listen_privately(&address)) return strerror(errno);
  char description[128];
  snprintf(description, sizeof description, "subreaper %.*s", (int)sizeof address.sun_path - 1, address.sun_path + 1);
  say_hello(description);
  return NULL;
}

int main(int count, char **arguments) {
  Role role = role_from(count, arguments);
  if (role == ROLE_NONE) return 2;
  pid_t child = count == 3 ? atoi(arguments[2]) : 0;
  owner = (Owner){getppid(), stand_apart(), role != ROLE_HELLO, 0};
  if (role == ROLE_ADOPT) return become_keeper((Owner){.pid = child, .waiting_root = child}, CONTROL_FD), 0;
  const char *problem = set_up();
  if (!problem && role == ROLE_HELLO) problem = greet();
  if (problem) {
    channel_send("unusable %s", problem);
    channel_flush();
    return 1;
  }
  if (owner.has_one_tree) {
    add_keeper(CONTROL_FD, child);
    for (int fd = OWNER_STDIO_FD; fd < FIRST_FREE_FD; fd++) close(fd);
    // A keeper that came with the process may have ended already.
    reap();
  }
  serve();
  return 0;
}
