#include "role.h"

#include <stdio.h>
#include <string.h>

#include "channel.h"

Role role_from(int count, char **arguments) {
  if (count == 2 && strcmp(arguments[1], "hello") == 0) return ROLE_HELLO;
  if (count == 2 && strcmp(arguments[1], "keep") == 0) return ROLE_KEEP;
  fputs("This program is part of Reins, which starts it when needed.\n", stderr);
  return ROLE_NONE;
}

void say_hello(const char *description) {
  channel_send("hello %d %s", PROTOCOL_VERSION, description);
  channel_flush();
}
