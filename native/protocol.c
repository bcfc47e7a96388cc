#include "protocol.h"

#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

const char *const STREAM_NAMES[3] = {"stdin", "stdout", "stderr"};
static const char *const REQUEST_NAMES[] = {"start", "attached", "stop", "inspect", "deadline"};
static const char *const STDIO_KINDS[] = {"ignore:", "inherit:", "pipe:", "file:", "append:"};

static char *after(char *text, const char *prefix) {
  size_t length = strlen(prefix);
  return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

// At most 16 digits, so that no sum of a few amounts overflows.
static bool parse_amount(const char *text, int64_t *amount) {
  size_t digits = strspn(text, "0123456789");
  *amount = strtoll(text, NULL, 10);
  return digits > 0 && digits <= 16 && text[digits] == '\0';
}

static bool parse_stdio(char *text, Stdio *stdio) {
  for (size_t kind = 0; kind < COUNT(STDIO_KINDS); kind++) {
    *stdio = (Stdio){(StdioKind)kind, after(text, STDIO_KINDS[kind])};
    if (stdio->path) return true;
  }
  return false;
}

static bool parse_setting(char *field, Request *request) {
  const struct {
    const char *name;
    const char **text;
    int64_t *amount;
  } settings[] = {
      {"command=", &request->command, NULL},
      {"cwd=", &request->cwd, NULL},
      {"marker=", &request->marker, NULL},
      {"cause=", &request->cause, NULL},
      {"timeout_ms=", NULL, &request->limits.timeout_ms},
      {"memory_bytes_max=", NULL, &request->limits.memory_bytes_max},
      {"processes_max=", NULL, &request->limits.processes_max},
      {"grace_ms=", NULL, &request->grace_ms},
      {"signal=", NULL, &request->signal},
      {"keep_descendants=", NULL, &request->keep_descendants},
      {"foreground=", NULL, &request->foreground},
      {"lends_stdio=", NULL, &request->lends_stdio},
  };
  for (size_t index = 0; index < COUNT(settings); index++) {
    char *value = after(field, settings[index].name);
    if (!value) continue;
    if (settings[index].amount) return parse_amount(value, settings[index].amount);
    *settings[index].text = value;
    return true;
  }
  for (size_t stream = 0; stream < COUNT(STREAM_NAMES); stream++) {
    char *value = after(field, STREAM_NAMES[stream]);
    if (value && *value == '=') return parse_stdio(value + 1, &request->stdio[stream]);
  }
  return false;
}

static bool parse_kind(const char *name, RequestKind *kind) {
  for (size_t index = 0; index < COUNT(REQUEST_NAMES); index++) {
    *kind = (RequestKind)index;
    if (strcmp(name, REQUEST_NAMES[index]) == 0) return true;
  }
  return false;
}

bool request_parse(char *body, size_t size, Request *request) {
  *request = (Request){.body = body};
  if (size == 0 || body[size - 1] != '\0' || !parse_kind(body, &request->kind)) return false;

  size_t fields = 0;
  for (size_t index = 0; index < size; index++) fields += body[index] == '\0';
  char **argument = request->arguments = calloc(fields, sizeof(char *));
  char **variable = request->environment = calloc(fields, sizeof(char *));
  char **confine = request->confinement = calloc(fields, sizeof(char *));
  if (!argument || !variable || !confine) return false;

  for (char *field = body + strlen(body) + 1; field < body + size; field += strlen(field) + 1) {
    char *value;
    if ((value = after(field, "argument="))) *argument++ = value;
    else if ((value = after(field, "variable="))) *variable++ = value;
    else if ((value = after(field, "confine="))) *confine++ = value;
    else if (!parse_setting(field, request)) return false;
  }
  if (request->kind == REQUEST_START) return request->command && request->cwd && request->arguments[0];
  return request->kind != REQUEST_STOP || request->cause;
}

void request_free(Request *request) {
  free(request->body);
  free(request->arguments);
  free(request->environment);
  free(request->confinement);
}
