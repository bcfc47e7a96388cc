// Who is in a job.
#include "win32.h"

#include <psapi.h>
#include <stdlib.h>
#include <wchar.h>
#include <winternl.h>

#define MEMBERS_MAX 65536
#define CONSOLE_CLIENTS_MAX 1024

JOBOBJECT_BASIC_PROCESS_ID_LIST *list_job(HANDLE job) {
  DWORD size = sizeof(JOBOBJECT_BASIC_PROCESS_ID_LIST) + MEMBERS_MAX * sizeof(ULONG_PTR);
  JOBOBJECT_BASIC_PROCESS_ID_LIST *list = calloc(1, size);
  if (list) QueryInformationJobObject(job, JobObjectBasicProcessIdList, list, size, NULL);
  return list;
}

static int64_t to_ms(FILETIME time) {
  return (int64_t)(((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) / TICKS_PER_MS);
}

static void read_details(HANDLE handle, Process *process) {
  FILETIME created, exited, kernel, user;
  if (GetProcessTimes(handle, &created, &exited, &kernel, &user)) {
    process->start_time = to_ms(created);
    process->cpu_ms = to_ms(kernel) + to_ms(user);
  }
  PROCESS_MEMORY_COUNTERS memory;
  if (K32GetProcessMemoryInfo(handle, &memory, sizeof memory)) process->memory_bytes = (int64_t)memory.WorkingSetSize;
  PROCESS_BASIC_INFORMATION basics;
  if (NtQueryInformationProcess(handle, ProcessBasicInformation, &basics, sizeof basics, NULL) == 0) {
    process->parent_pid = (int64_t)basics.InheritedFromUniqueProcessId;
  }
  wchar_t path[1024];
  if (QueryFullProcessImageNameW(handle, 0, path, &(DWORD){ARRAYSIZE(path)})) {
    const wchar_t *slash = wcsrchr(path, L'\\');
    WideCharToMultiByte(CP_UTF8, 0, slash ? slash + 1 : path, -1, process->name, sizeof process->name - 1, NULL, NULL);
  }
}

bool describe_member(HANDLE job, DWORD pid, Process *process) {
  *process = (Process){.pid = pid};
  HANDLE handle = OpenProcess(PROCESS_QUERY_INFORMATION | SYNCHRONIZE, FALSE, pid);
  if (!handle) return GetLastError() == ERROR_ACCESS_DENIED;
  // The pid may have passed to a stranger since it was listed.
  BOOL is_member = FALSE;
  bool is_alive = IsProcessInJob(handle, job, &is_member) && is_member && WaitForSingleObject(handle, 0) == WAIT_TIMEOUT;
  if (is_alive) read_details(handle, process);
  CloseHandle(handle);
  return is_alive;
}

bool is_console_private(HANDLE job) {
  static DWORD clients[CONSOLE_CLIENTS_MAX];
  JOBOBJECT_BASIC_PROCESS_ID_LIST *members = list_job(job);
  DWORD count = GetConsoleProcessList(clients, CONSOLE_CLIENTS_MAX);
  bool is_private = members && count > 0 && count <= CONSOLE_CLIENTS_MAX;
  for (DWORD client = 0; is_private && client < count; client++) {
    const ULONG_PTR *pids = members->ProcessIdList;
    is_private = clients[client] == GetCurrentProcessId();
    for (DWORD member = 0; member < members->NumberOfProcessIdsInList; member++) {
      is_private |= pids[member] == clients[client];
    }
  }
  free(members);
  return is_private;
}
