// Refuses the system calls that Docker's default profile refuses. Most would only widen the way into the kernel.
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "sandbox.h"

#define COUNT(list) (sizeof(list) / sizeof *(list))
#define NEIGHBOURS 32
#define NAMESPACES (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)

// From 424 on, a call has one number on every processor. Those after the last that is known here do not exist.
enum { CLONE3 = 435, LAST_KNOWN = 466 };
// io_uring; the calls that mount; pidfd_getfd, process_madvise, quotactl_fd, set_mempolicy_home_node; security modules.
static const uint16_t REFUSED_EVERYWHERE[] = {425, 426, 427, 428, 429, 430, 431, 432, 433, 442, 438, 440, 443, 450, 459, 460, 461};

// With each one's number for a 32-bit x86 program.
#define REFUSED(CALL)                                                                                                  \
  CALL(acct, 51) CALL(add_key, 286) CALL(bpf, 357) CALL(clock_settime, 264) CALL(delete_module, 129)                   \
  CALL(fanotify_init, 338) CALL(finit_module, 350) CALL(get_mempolicy, 275) CALL(init_module, 128) CALL(kcmp, 349)     \
  CALL(kexec_file_load, 283) CALL(kexec_load, 283) CALL(keyctl, 288) CALL(lookup_dcookie, 253) CALL(mbind, 274)        \
  CALL(migrate_pages, 294) CALL(mount, 21) CALL(move_pages, 317) CALL(open_by_handle_at, 342)                          \
  CALL(perf_event_open, 336) CALL(pivot_root, 217) CALL(quotactl, 131) CALL(reboot, 88) CALL(request_key, 287)         \
  CALL(set_mempolicy, 276) CALL(setdomainname, 121) CALL(sethostname, 74) CALL(setns, 346) CALL(settimeofday, 79)      \
  CALL(swapoff, 115) CALL(swapon, 87) CALL(syslog, 103) CALL(umount2, 52) CALL(unshare, 310) CALL(userfaultfd, 374)    \
  CALL(vhangup, 111)
#define REFUSED_ON_X86(CALL) CALL(ioperm, 101) CALL(iopl, 110) CALL(sysfs, 135) CALL(uselib, 86) CALL(ustat, 62)
#define OWN_NUMBER(name, number) SYS_##name,
#define X86_NUMBER(name, number) number,

// One way of calling the kernel.
typedef struct {
  uint32_t architecture;
  uint16_t clone, personality, socket, refused[64];
} Convention;

static const Convention CONVENTIONS[] = {
#ifdef __x86_64__
    {AUDIT_ARCH_X86_64, SYS_clone, SYS_personality, SYS_socket, {REFUSED(OWN_NUMBER) REFUSED_ON_X86(OWN_NUMBER)}},
    // It also has umount, stime, vm86old, vm86 and clock_settime64.
    {AUDIT_ARCH_I386, 120, 136, 359, {REFUSED(X86_NUMBER) REFUSED_ON_X86(X86_NUMBER) 22, 25, 113, 166, 404}},
#elif defined __aarch64__
    {AUDIT_ARCH_AARCH64, SYS_clone, SYS_personality, SYS_socket, {REFUSED(OWN_NUMBER)}},
#else
#error "The sandbox's filter knows only x64 and arm64."
#endif
};

// Linux, 32-bit Linux, each with an old version number, and the question which it is.
static const uint32_t PERSONALITIES[] = {0, 8, 0x20000, 0x20008, 0xffffffff};

static struct sock_filter program[512];
static unsigned short length;

static void add(uint16_t code, uint32_t value) { program[length++] = (struct sock_filter)BPF_STMT(code, value); }
static void load(size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset); }
// An error, or 0 to allow the call.
static void answer(uint32_t error) { add(BPF_RET | BPF_K, error ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_ALLOW); }

// What is added until `end_if` runs only if the test holds.
static unsigned short begin_if(uint16_t test, uint32_t value) { return add(BPF_JMP | test | BPF_K, value), length; }
static void end_if(unsigned short start) { program[start - 1].jf = (uint8_t)(length - start); }

static void answer_if(uint16_t test, uint32_t value, uint32_t error) {
  unsigned short start = begin_if(test, value);
  answer(error), end_if(start);
}

// A call gets `error` if the test holds of its first argument and one of the values, and otherwise the opposite answer.
static void answer_by_argument(uint16_t call, uint16_t test, const uint32_t *values, size_t count, uint32_t error) {
  unsigned short start = begin_if(BPF_JEQ, call);
  load(offsetof(struct seccomp_data, args));
  while (count--) answer_if(test, *values++, error);
  answer(error ? 0 : EPERM), end_if(start);
}

static void refuse_between(const uint16_t *list, size_t count, uint32_t first, uint32_t end) {
  for (; count--; list++) {
    if (*list && *list >= first && *list < end) answer_if(BPF_JEQ, *list, EPERM);
  }
}

// The kernel runs a new filter once for every call, which takes long unless each is held only against its neighbours.
static void answer_between(const Convention *calls, uint32_t first, uint32_t end) {
  if (end - first > NEIGHBOURS) {
    uint32_t middle = (first + end) / 2;
    unsigned short start = begin_if(BPF_JGE, middle);
    answer_between(calls, middle, end), end_if(start);
    answer_between(calls, first, middle);
    return;
  }
  refuse_between(calls->refused, COUNT(calls->refused), first, end);
  refuse_between(REFUSED_EVERYWHERE, COUNT(REFUSED_EVERYWHERE), first, end);
  answer(0);
}

bool filter_system_calls(void) {
  load(offsetof(struct seccomp_data, arch));
  for (const Convention *calls = CONVENTIONS; calls < CONVENTIONS + COUNT(CONVENTIONS); calls++) {
    unsigned short start = begin_if(BPF_JEQ, calls->architecture);
    load(offsetof(struct seccomp_data, nr));
    answer_if(BPF_JGT, LAST_KNOWN, ENOSYS);
    // No filter can read its flags. Programs then use clone.
    answer_if(BPF_JEQ, CLONE3, ENOSYS);
    answer_by_argument(calls->clone, BPF_JSET, &(uint32_t){NAMESPACES}, 1, EPERM);
    // It leads to the host of a virtual machine, from any network namespace.
    answer_by_argument(calls->socket, BPF_JEQ, &(uint32_t){AF_VSOCK}, 1, EPERM);
    answer_by_argument(calls->personality, BPF_JEQ, PERSONALITIES, COUNT(PERSONALITIES), 0);
    answer_between(calls, 0, LAST_KNOWN + 1), end_if(start);
  }
  answer(ENOSYS);
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, program}) == 0;
}
