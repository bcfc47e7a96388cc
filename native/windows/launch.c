// Starts the root. The owner has already resolved the program and quoted its command line.
#include <io.h>
#include <stdlib.h>
#include <string.h>

#include "../channel.h"
#include "win32.h"

static HANDLE root_stdio[3], marker = INVALID_HANDLE_VALUE;

static const char *error_name(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_DIRECTORY:
      return "ENOENT";
    case ERROR_ACCESS_DENIED:
    case ERROR_ELEVATION_REQUIRED:
      return "EACCES";
    case ERROR_BAD_EXE_FORMAT:
    case ERROR_BAD_FORMAT:
    case ERROR_EXE_MACHINE_TYPE_MISMATCH:
      return "ENOEXEC";
    case ERROR_FILENAME_EXCED_RANGE:
      return "ENAMETOOLONG";
    case ERROR_SHARING_VIOLATION:
      return "EBUSY";
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
      return "ENOMEM";
    case ERROR_DISK_FULL:
      return "ENOSPC";
    default:
      return NULL;
  }
}

bool report_failure(const char *step) {
  DWORD error = GetLastError();
  const char *name = error_name(error);
  if (name) channel_send("failed %s %s", step, name);
  else channel_send("failed %s WIN32_%lu", step, error);
  return false;
}

// Joins strings as UTF-16, each with its NUL and two more at the end, as an environment block needs.
static wchar_t *widen_all(const char *const *texts) {
  size_t room = 2;
  for (const char *const *text = texts; *text; text++) room += strlen(*text) + 1;
  wchar_t *wide = calloc(room, sizeof(wchar_t)), *cursor = wide;
  // Nothing has been started, and the owner reports a keeper that dies.
  if (!wide) abort();
  for (; *texts; texts++) cursor += MultiByteToWideChar(CP_UTF8, 0, *texts, -1, cursor, (int)strlen(*texts) + 1);
  return wide;
}

static wchar_t *widen(const char *text) { return widen_all((const char *[]){text, NULL}); }

static HANDLE open_file(const char *path, int stream, DWORD disposition) {
  // Append-only, so that two streams to one file do not overwrite each other.
  DWORD access = stream == 0 ? GENERIC_READ : (FILE_GENERIC_WRITE & ~(DWORD)FILE_WRITE_DATA) | FILE_READ_ATTRIBUTES;
  wchar_t *wide_path = widen(path);
  HANDLE file = CreateFileW(wide_path, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                            stream == 0 ? OPEN_EXISTING : disposition, FILE_ATTRIBUTE_NORMAL, NULL);
  free(wide_path);
  return file;
}

// The job ends however the keeper does, so the marker may too.
bool marker_place(const char *path) {
  wchar_t *wide_path = widen(path);
  marker = CreateFileW(wide_path, GENERIC_WRITE, FILE_SHARE_DELETE, NULL, CREATE_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, NULL);
  bool is_placed = marker != INVALID_HANDLE_VALUE || report_failure("process");
  free(wide_path);
  return is_placed;
}

void marker_remove(void) {
  if (marker != INVALID_HANDLE_VALUE) CloseHandle(marker);
}

static HANDLE open_stream(const Stdio *wanted, int stream) {
  if (wanted->kind == STDIO_IGNORE) return open_file("NUL", stream, OPEN_EXISTING);
  if (wanted->kind == STDIO_FILE) return open_file(wanted->path, stream, CREATE_ALWAYS);
  if (wanted->kind == STDIO_APPEND) return open_file(wanted->path, stream, OPEN_ALWAYS);
  return (HANDLE)_get_osfhandle(OWNER_STDIO_FD + stream);
}

bool tree_open_stdio(const Stdio stdio[3], bool *awaits_owner) {
  (void)awaits_owner;
  for (int stream = 0; stream < 3; stream++) {
    root_stdio[stream] = open_stream(&stdio[stream], stream);
    if (root_stdio[stream] == INVALID_HANDLE_VALUE) return report_failure(STREAM_NAMES[stream]);
    SetHandleInformation(root_stdio[stream], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  }
  return true;
}

// The job list puts the root in the job before its first instruction, or fails the creation.
// The handle list keeps the control channel from it.
static bool set_attributes(LPPROC_THREAD_ATTRIBUTE_LIST list, SIZE_T size, HANDLE *job) {
  return list && InitializeProcThreadAttributeList(list, 2, 0, &size) &&
         UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_JOB_LIST, job, sizeof *job, NULL, NULL) &&
         UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, root_stdio, sizeof root_stdio, NULL, NULL);
}

bool launch_root(const Request *start, HANDLE job, PROCESS_INFORMATION *root) {
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(NULL, 2, 0, &size);
  STARTUPINFOEXW startup = {
      .StartupInfo = {.cb = sizeof startup,
                      .dwFlags = STARTF_USESTDHANDLES,
                      .hStdInput = root_stdio[0],
                      .hStdOutput = root_stdio[1],
                      .hStdError = root_stdio[2]},
      .lpAttributeList = malloc(size),
  };
  wchar_t *program = widen(start->command), *command_line = widen(start->arguments[0]), *cwd = widen(start->cwd);
  wchar_t *environment = widen_all((const char *const *)start->environment);

  const char *failed_step = NULL;
  if (!set_attributes(startup.lpAttributeList, size, &job)) {
    failed_step = "process";
  } else if (GetFileAttributesW(cwd) == INVALID_FILE_ATTRIBUTES) {
    failed_step = "cwd";
  } else if (!CreateProcessW(program, command_line, NULL, NULL, TRUE,
                             CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT, environment, cwd,
                             &startup.StartupInfo, root)) {
    failed_step = GetLastError() == ERROR_DIRECTORY ? "cwd" : "command";
  }
  if (failed_step) report_failure(failed_step);

  // The keeper holds no end of any stream, or the other side would never see it close.
  for (int stream = 0; stream < 3; stream++) CloseHandle(root_stdio[stream]);
  void *allocations[] = {startup.lpAttributeList, program, command_line, cwd, environment};
  for (size_t index = 0; index < ARRAYSIZE(allocations); index++) free(allocations[index]);
  return !failed_step;
}
