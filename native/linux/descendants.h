// Walks down from this process. Nothing is ever signalled but what the walk has proved to be a descendant.
#pragma once

#include "proc.h"

typedef struct {
  Status status;
  // Its open /proc folder, which is also a pidfd. It may be -1 for a child.
  int folder;
  // An unreaped child's pid cannot be reused.
  bool is_child;
} Descendant;

// Parents come first. Return false to skip what lies below this one.
typedef bool DescendantVisitor(const Descendant *descendant, void *context);

// Returns false if it saw no child: there is none, or the list could not be read.
bool walk_descendants(DescendantVisitor *visit, void *context);
void signal_descendant(const Descendant *descendant, int signal);
