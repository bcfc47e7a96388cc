// The control channel is an overlapped pipe, so that one thread can write to it while a read is pending.
#include <io.h>
#include <string.h>

#include "win32.h"

static HANDLE control;
static OVERLAPPED reading, writing;
static struct {
  char bytes[16384];
  DWORD taken, filled;
  bool is_pending;
} incoming;

void control_open(void) {
  control = (HANDLE)_get_osfhandle(CONTROL_FD);
  reading.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL);
  writing.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL);
}

HANDLE control_event(void) { return reading.hEvent; }

ptrdiff_t control_read(char *buffer, size_t size) {
  while (incoming.taken == incoming.filled) {
    if (!incoming.is_pending && !ReadFile(control, incoming.bytes, sizeof incoming.bytes, NULL, &reading) &&
        GetLastError() != ERROR_IO_PENDING) {
      return -1;
    }
    incoming.is_pending = true;
    DWORD count;
    if (!GetOverlappedResult(control, &reading, &count, FALSE)) return GetLastError() == ERROR_IO_INCOMPLETE ? 0 : -1;
    incoming.is_pending = false;
    incoming.taken = 0;
    incoming.filled = count;
  }
  if (size > incoming.filled - incoming.taken) size = incoming.filled - incoming.taken;
  memcpy(buffer, incoming.bytes + incoming.taken, size);
  incoming.taken += (DWORD)size;
  return (ptrdiff_t)size;
}

// A failure means that the owner is gone, which the next read finds too.
void control_write(const char *text, size_t size) {
  DWORD count;
  if (WriteFile(control, text, (DWORD)size, NULL, &writing) || GetLastError() == ERROR_IO_PENDING) {
    GetOverlappedResult(control, &writing, &count, TRUE);
  }
}
