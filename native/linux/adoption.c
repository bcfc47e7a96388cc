#include "adoption.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../posix/posix.h"

// A warm tree inherits none of the owner's streams, so the first of their numbers is free.
#define ROOT_FD OWNER_STDIO_FD

static bool send_streams(void) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof root_stdio)] = {0};
  struct msghdr message = {
      .msg_iov = &(struct iovec){"s", 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *header = CMSG_FIRSTHDR(&message);
  *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof root_stdio), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), root_stdio, sizeof root_stdio);
  return sendmsg(ROOT_FD, &message, 0) == 1;
}

static bool send_fields(const Request *start) {
  FILE *line = fdopen(dup(ROOT_FD), "w");
  if (!line) return false;
  fprintf(line, "cwd=%s%c", start->cwd, 0);
  for (char **argument = start->arguments; *argument; argument++) fprintf(line, "argument=%s%c", *argument, 0);
  for (char **variable = start->environment; *variable; variable++) fprintf(line, "variable=%s%c", *variable, 0);
  fputs("end", line);
  return fclose(line) == 0 && shutdown(ROOT_FD, SHUT_WR) == 0;
}

pid_t hand_over(const Request *start, pid_t root) {
  begin_usage();
  // A root that has entered its folder closes the line unwritten.
  int error = 0;
  bool is_sent = send_streams() && send_fields(start);
  if (!is_sent || read(ROOT_FD, &error, sizeof error) < 0) error = errno, is_sent = false;
  close_from(ROOT_FD);
  if (error == 0) return root;
  waitpid(root, NULL, 0);
  return report_failure(is_sent ? "cwd" : "process", error), -1;
}
