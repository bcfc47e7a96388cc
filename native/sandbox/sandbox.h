// reins-sandbox is static, so that it runs in any image. docs/keeper-protocol.md describes its roles.
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

// The sandbox's own folders, which a stage sees only where they are mounted for it.
#define PRIVATE_FOLDER "/reins/private"
#define OWN_FOLDER PRIVATE_FOLDER "/own"
#define VOLUMES_FOLDER OWN_FOLDER "/volumes"

// A socket, which nobody can open: not even root, who could read a file of any mode.
#define UNREADABLE "/reins/unreadable"

#define GROUPS_MAX 64

typedef struct {
  uid_t uid;
  gid_t gid, groups[GROUPS_MAX];
  size_t group_count;
  char *name, *home;
} User;

// As Docker reads USER: a name or a number, and perhaps a group after a colon.
bool find_user(const char *given, User *user);

// Prints errno's meaning, and exits.
_Noreturn void die(const char *what);

// Each takes what follows the role's name on the command line.
int serve_inside(char **arguments);
int attach_again(char **arguments);
int map_users(char **arguments);
int mount_overlay(char **arguments);
int convert_whiteouts(char **arguments);
int read_file(char **arguments);
int write_file(char **arguments);
int pack_files(char **arguments);
int unpack_files(char **arguments);
int empty_folder(char **arguments);
int seed_volume(char **arguments);
int tell_home(char **arguments);
int is_delegated(char **arguments);
int lend_files(char **arguments);
int describe_image(char **arguments);

// Services of the first process.
int put_folder(const char *name);
int get_from_folder(const char *path);
int tell_written_bytes(const char *operand);
int tell_free_bytes(const char *operand);

// It follows no link, and dies if it cannot open it.
DIR *open_folder(int parent, const char *name);
const char *next_name(DIR *folder);
// Returns false once the folder is empty.
bool empty_by_one_level(DIR *top);

// Of all the processes in the sandbox.
uint64_t unlinked_bytes(void);

void permit_ports_and_pings(void);

// These return false with errno set.
bool write_all(int fd, const char *bytes, size_t size);
bool pour(int from, int to);
bool make_parents(const char *path);
// A step is three strings: a verb and its operands.
bool take_steps(char **steps);
bool cover_folder(const char *path);
bool hide(const char *path);
bool seal(const char *path);
bool borrow_files(const char *path, const char *socket_path);
bool mount_own_proc(void);
bool mount_kernel_folders(void);
// It takes the capabilities that `become_user` gives up.
bool filter_system_calls(void);
bool note_place(const char *path, bool is_secret);
bool remove_links_to_secrets(const char *folder);
// Gives up every capability but, with `is_root_of_image`, those over the image's files and users.
bool become_user(const char *name, const struct stat *owner, bool is_root_of_image, char **environment);
