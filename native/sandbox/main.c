#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sandbox.h"

static const struct {
  const char *name;
  int (*play)(char **arguments);
  int arguments_min;
} ROLES[] = {
    {"inside", serve_inside, 2}, {"as-root", map_users, 3}, {"overlay", mount_overlay, 5},
    {"read", read_file, 1},      {"write", write_file, 1},    {"whiteouts", convert_whiteouts, 1},
    {"pack", pack_files, 1},     {"unpack", unpack_files, 1}, {"empty", empty_folder, 1},
    {"attach", attach_again, 0}, {"home", tell_home, 0},      {"delegated", is_delegated, 1},
    {"seed", seed_volume, 2},    {"lend", lend_files, 1},     {"describe", describe_image, 0},
};

void die(const char *what) {
  int error = errno;
  fprintf(stderr, "%s: %s\n", what, strerror(error));
  exit(error ? error : 1);
}

int main(int count, char **arguments) {
  for (size_t index = 0; index < sizeof ROLES / sizeof *ROLES; index++) {
    if (count - 2 >= ROLES[index].arguments_min && strcmp(arguments[1], ROLES[index].name) == 0) {
      return ROLES[index].play(arguments + 2);
    }
  }
  fputs("This program is part of Reins, which starts it when needed.\n", stderr);
  return 2;
}
