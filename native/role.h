// Why the program was started.
#pragma once

typedef enum { ROLE_NONE, ROLE_HELLO, ROLE_KEEP } Role;

// Explains itself on stderr if it was not started by Reins.
Role role_from(int count, char **arguments);
// `description` is the kind of ownership, followed by the fork server's address if there is one.
void say_hello(const char *description);
