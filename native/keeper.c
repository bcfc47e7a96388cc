// The life of one tree, the same on every system: run, ask to stop, kill, confirm.
#include "keeper.h"

#include <inttypes.h>
#include <string.h>

#include "census.h"
#include "channel.h"
#include "system.h"

#define SAMPLE_EVERY_MS 50
#define ASK_ORPHANS_EVERY_MS 50
#define KILL_EVERY_MS 10
#define POLL_MS_MIN 5
#define POLL_MS_MAX 250
// Killing that takes this long is reported, and goes on at a slower pace.
#define STUCK_AFTER_MS 2000
#define KILL_STUCK_EVERY_MS 500

typedef enum { RUNNING, ASKING, KILLING } Phase;

static struct {
  Phase phase;
  Root root;
  Limits limits;
  bool keeps_descendants, has_cause;
  int64_t root_pid, grace_ms, leftovers, started_at, root_ended_at;
  // When each thing is next due, or NEVER.
  int64_t timeout_at, sample_at, terminate_at, kill_at, stuck_at;
} tree;

static int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }

static void decide(const char *cause) {
  if (!tree.has_cause) channel_send("cause %s", cause);
  tree.has_cause = true;
  tree.timeout_at = NEVER;
}

static void count_leftovers(void) {
  tree.leftovers = report_leftovers(tree.root.has_ended ? UNKNOWN : tree.root_pid, tree.leftovers);
}

// A later stop can shorten the grace period, and never lengthens it.
static void stop(const char *cause, int signal, int64_t grace_ms) {
  decide(cause);
  if (tree.phase == RUNNING) {
    tree.phase = ASKING;
    count_leftovers();
    if (grace_ms > 0 && signal != SIGNAL_NONE && !tree_ask(signal)) grace_ms = 0;
    // A shell's background jobs ignore SIGINT, so SIGTERM follows any other way of asking.
    if (signal != SIGNAL_TERMINATE) tree.terminate_at = now_ms() + grace_ms / 2;
  }
  tree.kill_at = earlier(tree.kill_at, now_ms() + grace_ms);
  if (tree.phase == KILLING) tree.stuck_at = earlier(tree.stuck_at, now_ms() + STUCK_AFTER_MS);
}

static void note_root_end(bool is_empty) {
  const char *cause = tree.root.signal == UNKNOWN ? "exit" : "signal";
  decide(tree.root.exceeded_limit ? tree.root.exceeded_limit : cause);
  tree.root_ended_at = now_ms();
  channel_send("exited %" PRId64 " %" PRId64 " %" PRId64, tree.root.exit_code, tree.root.signal,
               tree.root_ended_at - tree.started_at);
  if (is_empty) return;
  if (tree.phase != RUNNING) count_leftovers();
  else if (!tree.keeps_descendants) stop(cause, SIGNAL_TERMINATE, tree.grace_ms);
  if (tree.terminate_at != NEVER) tree.terminate_at = now_ms();
}

static void set_deadline(int64_t left_ms) {
  if (!tree.has_cause) tree.timeout_at = left_ms ? now_ms() + left_ms : NEVER;
}

static void answer_requests(void) {
  if (channel_is_closed()) return;
  Request request;
  while (channel_receive(&request) == CHANNEL_REQUEST) {
    if (request.kind == REQUEST_STOP) stop(request.cause, (int)request.signal, request.grace_ms);
    if (request.kind == REQUEST_INSPECT) report_sample();
    if (request.kind == REQUEST_DEADLINE) set_deadline(request.limits.timeout_ms);
    request_free(&request);
  }
  if (channel_is_closed()) stop("lost", SIGNAL_TERMINATE, 0);
}

static void enforce_limits(void) {
  int64_t now = now_ms();
  if (now >= tree.timeout_at) stop("timeout", SIGNAL_TERMINATE, tree.grace_ms);
  if (now < tree.sample_at) return;
  const char *cause = tree_exceeded_limit(&tree.limits);
  if (cause) stop(cause, SIGNAL_TERMINATE, 0);
  // A large tree is sampled less often, so that watching it takes a tenth of a core at most.
  tree.sample_at = now + SAMPLE_EVERY_MS + 10 * (now_ms() - now);
}

// Returns when it wants to be called again.
static int64_t press_on(void) {
  int64_t now = now_ms();
  if (tree.phase == ASKING && now >= tree.kill_at) {
    tree.phase = KILLING;
    tree.sample_at = NEVER;
    tree.stuck_at = now + STUCK_AFTER_MS;
  }
  switch (tree.phase) {
    case RUNNING:
      return tree.timeout_at;
    case ASKING:
      if (tree.terminate_at == NEVER) tree_ask_orphans();
      if (now >= tree.terminate_at) {
        tree.terminate_at = NEVER;
        tree_ask(SIGNAL_TERMINATE);
      }
      return earlier(earlier(tree.terminate_at, tree.kill_at), now + ASK_ORPHANS_EVERY_MS);
    case KILLING:
      tree_kill();
      if (now >= tree.stuck_at) {
        tree.stuck_at = NEVER;
        channel_send("stuck");
      }
      return now + (tree.stuck_at == NEVER ? KILL_STUCK_EVERY_MS : KILL_EVERY_MS);
  }
  return NEVER;
}

// Where only the root's end wakes the keeper, what outlives it is polled, less often as time passes.
static int64_t next_poll_at(void) {
  if (SYSTEM_WAKES_FOR_DESCENDANTS || !tree.root.has_ended) return NEVER;
  int64_t now = now_ms();
  return now + earlier(POLL_MS_MIN + (now - tree.root_ended_at) / 10, POLL_MS_MAX);
}

static void watch_until_empty(void) {
  for (;;) {
    // Reaped first, so that an end that has already happened wins over a deadline or a stop.
    bool had_ended = tree.root.has_ended;
    bool is_empty = tree_reap(&tree.root);
    if (tree.root.has_ended && !had_ended) note_root_end(is_empty);
    if (is_empty) return;
    answer_requests();
    enforce_limits();
    int64_t due_at = press_on();
    channel_flush();
    system_wait(earlier(due_at, earlier(tree.sample_at, next_poll_at())));
  }
}

// Returns false, with nothing to free, if the owner hangs up first.
static bool await_request(RequestKind kind, Request *request) {
  channel_flush();
  for (;;) {
    ChannelState state = channel_receive(request);
    if (state == CHANNEL_CLOSED) return false;
    if (state == CHANNEL_IDLE) system_wait(NEVER);
    else if (request->kind == kind) return true;
    else request_free(request);
  }
}

static bool launch(const Request *start) {
  Request next;
  bool awaits_owner = false, shares_terminal = false;
  if (!tree_open_stdio(start->stdio, &awaits_owner)) return false;
  if (awaits_owner) {
    if (!await_request(REQUEST_ATTACHED, &next)) return false;
    request_free(&next);
  }
  if (start->marker && !marker_place(start->marker)) return false;
  // An owner that gave up waiting has already reported that nothing was started.
  while (channel_receive(&next) == CHANNEL_REQUEST) request_free(&next);
  if (channel_is_closed()) return false;

  tree.started_at = now_ms();
  if (!tree_start(start, &tree.root_pid, &shares_terminal)) return false;
  channel_send("started %" PRId64 " %d", tree.root_pid, shares_terminal);

  tree.limits = start->limits;
  tree.grace_ms = start->grace_ms;
  tree.keeps_descendants = start->keep_descendants;
  set_deadline(tree.limits.timeout_ms);
  tree.sample_at = tree.limits.memory_bytes_max || tree.limits.processes_max ? tree.started_at : NEVER;
  tree.terminate_at = tree.kill_at = tree.stuck_at = NEVER;
  return true;
}

static bool keep_next_tree(void) {
  Request request;
  if (!await_request(REQUEST_START, &request)) return false;
  memset(&tree, 0, sizeof tree);
  bool has_started = launch(&request);
  request_free(&request);
  if (has_started) {
    watch_until_empty();
    tree_finish();
    channel_send("empty %" PRId64 " %" PRId64 " %" PRId64, tree.leftovers, tree_cpu_ms(0),
                 tree_peak_memory_bytes());
  }
  marker_remove();
  return has_started;
}

void keep_trees(int64_t count_max) {
  while (count_max-- > 0 && keep_next_tree()) continue;
  // The owner hangs up first. Otherwise a request in flight could break its socket, with events unread.
  for (Request request; await_request(REQUEST_START, &request);) request_free(&request);
}
