#include "role.h"

#include <stdio.h>
#include <string.h>

#include "channel.h"

Role role_from(int count, char **arguments) {
  if (count == 2 && strcmp(arguments[1], "hello") == 0) return ROLE_HELLO;
  if (count == 2 && strcmp(arguments[1], "keep") == 0) return ROLE_KEEP;
#ifdef __linux__
  if (count == 3 && strcmp(arguments[1], "guard") == 0) return ROLE_GUARD;
  if (count == 3 && strcmp(arguments[1], "adopt") == 0) return ROLE_ADOPT;
#endif
  fputs("This program is part of Reins, which starts it when needed.\n", stderr);
  return ROLE_NONE;
}

void say_hello(const char *description) {
  channel_send("hello %d %s", PROTOCOL_VERSION, description);
  channel_flush();
}
