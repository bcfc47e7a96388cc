#pragma once

#include <sys/types.h>

// The Node process that started the fork server.
typedef struct {
  pid_t pid, group;
} Owner;

// Turns a fresh fork of the server into the keeper of the tree that `connection` asks for.
void become_keeper(Owner owner, int connection);
