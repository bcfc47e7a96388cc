// One container of a pod lends its image's files to another, as a mount that is passed over a socket. Nothing is
// copied, and the cluster needs no volumes made of images.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "sandbox.h"

// Older headers lack these.
enum { OPEN_TREE = 428, MOVE_MOUNT = 429, CLONED_WITH_ALL_BELOW = 0x8001, FROM_DESCRIPTOR = 4 };

#define TRIES_MAX 3000
#define TRY_EVERY_US 10000

static char byte;
static _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
static struct msghdr message = {
    .msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};

static struct sockaddr_un address_of(const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  return address;
}

static void leave(int signal) { (void)signal, _exit(0); }

// It stays, since its files could be removed once it has ended.
int lend_files(char **arguments) {
  signal(SIGTERM, leave);
  struct sockaddr_un address = address_of(arguments[0]);
  int listener = socket(AF_UNIX, SOCK_STREAM, 0), tree = (int)syscall(OPEN_TREE, AT_FDCWD, "/", CLONED_WITH_ALL_BELOW);
  unlink(address.sun_path);
  if (tree < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 1) < 0) die("lending its files");
  struct cmsghdr *header = CMSG_FIRSTHDR(&message);
  *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof tree), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &tree, sizeof tree);
  if (sendmsg(accept(listener, NULL, NULL), &message, 0) < 0) die("lending its files");
  for (;;) pause();
}

bool borrow_files(const char *path, const char *socket_path) {
  struct sockaddr_un address = address_of(socket_path);
  int lender = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), tree;
  for (int tries = 1; connect(lender, (struct sockaddr *)&address, sizeof address) < 0; tries++) {
    if (tries == TRIES_MAX) return false;
    usleep(TRY_EVERY_US);
  }
  if (recvmsg(lender, &message, MSG_CMSG_CLOEXEC) != 1 || !CMSG_FIRSTHDR(&message)) return errno = EPROTO, false;
  memcpy(&tree, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof tree);
  return syscall(MOVE_MOUNT, tree, "", AT_FDCWD, path, FROM_DESCRIPTOR) == 0 && close(tree) == 0 && close(lender) == 0;
}
