// Tells the owner who is in the tree.
#pragma once

#include <stdint.h>

// Returns how many descendants of the root are alive. Names them if they are more than `known`.
int64_t report_leftovers(int64_t root_pid, int64_t known);
void report_sample(void);
