// Why the program was started.
#pragma once

// The last two are for Linux: a warm worker's fork becomes them, and names the child that it already has.
typedef enum { ROLE_NONE, ROLE_HELLO, ROLE_KEEP, ROLE_GUARD, ROLE_ADOPT } Role;

// Explains itself on stderr if it was not started by Reins.
Role role_from(int count, char **arguments);
// `description` is the kind of ownership, followed by the fork server's address if there is one.
void say_hello(const char *description);
