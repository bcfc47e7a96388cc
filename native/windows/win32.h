// Shared by the parts of the Windows keeper.
#pragma once

// Job lists at creation came with Windows 10.
#ifndef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "../system.h"

#define TICKS_PER_MS 10000

void control_open(void);
// Signalled when control_read may have something new.
HANDLE control_event(void);

// Sends `failed` for the last error, and returns false.
bool report_failure(const char *step);
// Creates the root inside the job. Returns false after `failed`.
bool launch_root(const Request *start, HANDLE job, PROCESS_INFORMATION *root);

// Returns the job's pids, or NULL. Free it. They are for describing processes, never for ending them.
JOBOBJECT_BASIC_PROCESS_ID_LIST *list_job(HANDLE job);
// Returns false if the process has ended.
bool describe_member(HANDLE job, DWORD pid, Process *process);
// Whether a console event would reach nobody but the job and the keeper.
bool is_console_private(HANDLE job);
