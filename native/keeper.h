#pragma once

#include <stdint.h>

// Keeps the trees that the owner asks for, one at a time, and returns once the owner has hung up.
void keep_trees(int64_t count_max);
