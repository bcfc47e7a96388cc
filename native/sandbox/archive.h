// Writes an archive to stdout.
#pragma once

#include "sandbox.h"

#define NS_PER_SECOND 1000000000

enum { END, FOLDER, REGULAR, LINK, OTHER, GONE };

// An entry that `is_exact` has its owner and its set-id bits, and takes the place of whatever is at its path.
void send_entry(uint8_t kind, const struct stat *info, uint32_t depth, const char *name, off_t size, bool is_exact);
// Anything but a folder, with its content.
void send_file(int parent, const char *name, const struct stat *info, uint32_t depth, bool is_exact);
// Returns an exit status.
int end_archive(void);

// A service of the first process.
int tell_changes(const char *operand);
