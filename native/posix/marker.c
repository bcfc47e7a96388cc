#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "posix.h"

static char *placed;

bool marker_place(const char *path) {
  placed = strdup(path);
  int fd = placed ? open(placed, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (fd < 0) return report_failure("process", errno);
  close(fd);
  return true;
}

void marker_remove(void) {
  if (placed) unlink(placed);
  free(placed);
  placed = NULL;
}
