// Ownership by a Job Object. It is unnamed, allows no breakaway, and kills its members when its only
// handle closes, which it does however the keeper ends.
#include <stdlib.h>

#include "../channel.h"
#include "../keeper.h"
#include "../role.h"
#include "win32.h"

#define WAIT_MS_MAX 86400000

// The job's message that it is empty is not guaranteed to arrive, so its count is polled.
const bool SYSTEM_WAKES_FOR_DESCENDANTS = false;

static HANDLE job, job_messages, root_process;
static bool has_stdin_pipe, was_asked;
static const char *exceeded_limit;

int64_t now_ms(void) {
  LARGE_INTEGER count, frequency;
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&frequency);
  return count.QuadPart / (frequency.QuadPart / 1000);
}

void system_wait(int64_t deadline_ms) {
  int64_t wait_ms = deadline_ms - now_ms();
  if (wait_ms <= 0) return;
  if (wait_ms > WAIT_MS_MAX) wait_ms = WAIT_MS_MAX;
  HANDLE handles[2];
  DWORD count = 0;
  if (root_process) handles[count++] = root_process;
  if (!channel_is_closed()) handles[count++] = control_event();
  if (count > 0) WaitForMultipleObjects(count, handles, FALSE, (DWORD)wait_ms);
  else Sleep((DWORD)wait_ms);
}

static bool create_job(const Limits *limits) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION rules = {.JobMemoryLimit = (SIZE_T)limits->memory_bytes_max};
  JOBOBJECT_BASIC_LIMIT_INFORMATION *basic = &rules.BasicLimitInformation;
  // A crash must end the process, and not wait behind a dialog.
  basic->LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  if (limits->memory_bytes_max) basic->LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
  if (limits->processes_max) basic->LimitFlags |= JOB_OBJECT_LIMIT_ACTIVE_PROCESS;
  basic->ActiveProcessLimit = limits->processes_max < MAXDWORD ? (DWORD)limits->processes_max : MAXDWORD;

  job = CreateJobObjectW(NULL, NULL);
  if (!job || !SetInformationJobObject(job, JobObjectExtendedLimitInformation, &rules, sizeof rules)) return false;
  if (!limits->memory_bytes_max && !limits->processes_max) return true;
  job_messages = CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, 1);
  JOBOBJECT_ASSOCIATE_COMPLETION_PORT port = {.CompletionPort = job_messages};
  return job_messages && SetInformationJobObject(job, JobObjectAssociateCompletionPortInformation, &port, sizeof port);
}

bool tree_start(const Request *start, int64_t *pid, bool *shares_terminal) {
  PROCESS_INFORMATION root = {0};
  if (!create_job(&start->limits)) return report_failure("process");
  if (!launch_root(start, job, &root)) return false;
  CloseHandle(root.hThread);
  root_process = root.hProcess;
  has_stdin_pipe = start->stdio[0].kind == STDIO_PIPE;
  *pid = root.dwProcessId;
  *shares_terminal = start->foreground && !is_console_private(job);
  return true;
}

// The job refuses whatever would pass a limit, and says so here.
const char *tree_exceeded_limit(const Limits *limits) {
  (void)limits;
  DWORD message;
  while (job_messages && !exceeded_limit &&
         GetQueuedCompletionStatus(job_messages, &message, &(ULONG_PTR){0}, &(OVERLAPPED *){NULL}, 0)) {
    if (message == JOB_OBJECT_MSG_JOB_MEMORY_LIMIT) exceeded_limit = "memory";
    if (message == JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT) exceeded_limit = "processes";
  }
  return exceeded_limit;
}

static bool read_account(JOBOBJECT_BASIC_ACCOUNTING_INFORMATION *account) {
  return QueryInformationJobObject(job, JobObjectBasicAccountingInformation, account, sizeof *account, NULL);
}

bool tree_reap(Root *root) {
  if (root_process) {
    if (WaitForSingleObject(root_process, 0) != WAIT_OBJECT_0) return false;
    DWORD code;
    *root = (Root){true, GetExitCodeProcess(root_process, &code) ? (int64_t)code : UNKNOWN, UNKNOWN, tree_exceeded_limit(NULL)};
    CloseHandle(root_process);
    root_process = NULL;
  }
  JOBOBJECT_BASIC_ACCOUNTING_INFORMATION account;
  return read_account(&account) && account.ActiveProcesses == 0;
}

void tree_list(Visitor *visit, void *context) {
  JOBOBJECT_BASIC_PROCESS_ID_LIST *members = list_job(job);
  for (DWORD index = 0; members && index < members->NumberOfProcessIdsInList; index++) {
    const ULONG_PTR *pids = members->ProcessIdList;
    Process process;
    if (describe_member(job, (DWORD)pids[index], &process)) visit(&process, context);
  }
  free(members);
}

// A peak of 0 means that no account is kept, as under Wine.
int64_t tree_peak_memory_bytes(void) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION info = {0};
  QueryInformationJobObject(job, JobObjectExtendedLimitInformation, &info, sizeof info, NULL);
  return info.PeakJobMemoryUsed > 0 ? (int64_t)info.PeakJobMemoryUsed : UNKNOWN;
}

int64_t tree_cpu_ms(int64_t live_cpu_ms) {
  (void)live_cpu_ms;
  JOBOBJECT_BASIC_ACCOUNTING_INFORMATION account;
  if (tree_peak_memory_bytes() == UNKNOWN || !read_account(&account)) return UNKNOWN;
  return (account.TotalUserTime.QuadPart + account.TotalKernelTime.QuadPart) / TICKS_PER_MS;
}

// Ctrl-C goes to a whole console, so it is sent only where no stranger shares it. The owner closes stdin.
bool tree_ask(int signal) {
  (void)signal;
  if (!was_asked) was_asked = is_console_private(job) && GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);
  return was_asked || has_stdin_pipe;
}

void tree_ask_orphans(void) {}

void tree_kill(void) { TerminateJobObject(job, 1); }

void tree_finish(void) {}

static BOOL WINAPI outlive_console_event(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

int main(int count, char **arguments) {
  Role role = role_from(count, arguments);
  if (role == ROLE_NONE) return 2;
  // An ignored Ctrl-C would stay ignored in the root. A handler is not inherited.
  SetConsoleCtrlHandler(outlive_console_event, TRUE);
  SetConsoleCtrlHandler(NULL, FALSE);
  control_open();
  if (role == ROLE_HELLO) say_hello("job-object");
  else keep_trees(1);
  return 0;
}
