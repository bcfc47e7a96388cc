// Shared by the two kinds of ownership on POSIX systems: linux/ and group/.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "../system.h"

// Leaves the owner's process group, blocks every signal and drops stray descriptors.
// Returns the group that it left.
pid_t stand_apart(void);
void close_from(int first_fd);
// Lets SIGCHLD alone interrupt a wait.
sigset_t waiting_mask(void);
// `pipes` has a bit for each descriptor below the control channel that should end the wait too.
void wait_for_activity(int64_t deadline_ms, unsigned pipes);

// Sends `failed`, and returns false.
bool report_failure(const char *step, int error);
// What the next root gets as its streams.
extern int root_stdio[3];
int copy_owner_stream(int stream);
// Forks and executes the root, in `group`, or in a new session if that is 0. Returns -1 after `failed`.
pid_t launch_root(const Request *start, pid_t group);

// Starts the account of what a tree uses.
void begin_usage(void);
// As waitpid, adding what the process used to that account.
pid_t reap_counted(pid_t pid, int *status, int options);

// Each kind of ownership supplies these.
// Returns the root's end of a pipe to the owner, or -1 with errno set.
int open_owner_pipe(int stream, bool may_be_late, bool *awaits_owner);
// Takes on what a new tree inherits from the owner as it is now, before any file is made.
void follow_owner(void);
// Runs in the root, before it executes.
void prepare_root(void);
// Counts shared pages once, where the system can. `resident_bytes` counts them for each process.
int64_t confirm_memory_bytes(int64_t resident_bytes);
