// What the probes need and BusyBox lacks. Each prints "ok", or the error.
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void *do_nothing(void *given) { return given; }

static long attempt(const char *name, long *numbers) {
  if (strcmp(name, "call") == 0) return syscall(numbers[0], numbers[1], numbers[2], numbers[3], 0L, 0L, 0L);
  if (strcmp(name, "call32") == 0) {
    int result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(numbers[0]), "b"(numbers[1]) : "memory", "r8", "r9", "r10", "r11");
    return errno = -result, result;
  }
  if (strcmp(name, "bind") == 0) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(numbers[0])};
    return bind(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address);
  }
  if (strcmp(name, "terminal") == 0) {
    int fd = posix_openpt(O_RDWR);
    return fd < 0 || unlockpt(fd) < 0 ? -1 : open(ptsname(fd), O_RDWR | O_NOCTTY);
  }
  pthread_t thread;
  return (errno = pthread_create(&thread, NULL, do_nothing, NULL)) ? -1 : 0;
}

int main(int count, char **arguments) {
  if (count < 2) return printf("%d %d\n", geteuid(), getegid()) < 0;
  long numbers[4] = {0};
  for (int index = 2; index < count && index < 6; index++) numbers[index - 2] = strtol(arguments[index], NULL, 0);
  return puts(attempt(arguments[1], numbers) < 0 ? strerror(errno) : "ok") < 0;
}
