// What an owner and its keeper say to each other. docs/keeper-protocol.md is the reference.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROTOCOL_VERSION 1
#define REQUEST_BYTES_MAX (8 << 20)
// A figure that was not measured.
#define UNKNOWN (-1)

// The owner passes standard streams above the control channel, where Node leaves their flags alone.
enum { CONTROL_FD = 3, OWNER_STDIO_FD = 4, FIRST_FREE_FD = 7 };

extern const char *const STREAM_NAMES[3];

typedef enum { REQUEST_START, REQUEST_ATTACHED, REQUEST_STOP, REQUEST_INSPECT, REQUEST_DEADLINE } RequestKind;
typedef enum { STDIO_IGNORE, STDIO_INHERIT, STDIO_PIPE, STDIO_FILE, STDIO_APPEND } StdioKind;

typedef struct {
  StdioKind kind;
  const char *path;
} Stdio;

// 0 means no limit.
typedef struct {
  int64_t timeout_ms, memory_bytes_max, processes_max;
} Limits;

// Every string points into `body`.
typedef struct {
  RequestKind kind;
  char *body;
  const char *command, *cwd, *marker, *cause;
  char **arguments, **environment, **confinement;
  Stdio stdio[3];
  Limits limits;
  int64_t grace_ms, signal, keep_descendants, foreground, lends_stdio;
} Request;

// Takes over `body`, which comes from malloc. Call request_free whatever the result.
bool request_parse(char *body, size_t size, Request *request);
void request_free(Request *request);
