#pragma once

#include <stdbool.h>
#include <sys/types.h>

// The Node process that started the fork server.
typedef struct {
  pid_t pid, group;
  // It started the server for one tree, and the streams that it offers include that tree's pipes.
  bool has_one_tree;
  // A child that a warm worker has left this keeper, to be the root of its only tree. Otherwise 0.
  pid_t waiting_root;
} Owner;

// Turns a fresh fork of the server into the keeper of the trees that `connection` asks for.
void become_keeper(Owner owner, int connection);
