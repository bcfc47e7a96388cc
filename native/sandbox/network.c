#include "network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sandbox.h"
#include "stream.h"

// Enough for any question about a name.
#define PACKET_BYTES_MAX 512
#define PACKETS_AT_ONCE 64
#define NAME_PORT 53

static int inner = -1, outer = -1, sources[PACKET_SOURCES] = {-1, -1};
static struct sockaddr_in sandbox = {.sin_family = AF_INET};

static int outer_socket(int type, int protocol) {
  if (setns(outer, CLONE_NEWNET) < 0) return -1;
  int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
  if (setns(inner, CLONE_NEWNET) < 0) die("returning to the sandbox's network");
  return fd;
}

static bool switch_on(int fd, int level, int option) { return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0; }

// It gets the packets of a protocol whose header has, at `offset`, 16 bits that are `wanted` under `mask`.
static int open_source(int protocol, uint32_t offset, uint32_t mask, uint32_t wanted) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),      BPF_STMT(BPF_LD | BPF_H | BPF_IND, offset),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, wanted, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, PACKET_BYTES_MAX), BPF_STMT(BPF_RET | BPF_K, 0),
  };
  struct sock_fprog filter = {sizeof code / sizeof *code, code};
  int fd = outer_socket(SOCK_RAW, protocol);
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) < 0 || !switch_on(fd, SOL_IP, IP_HDRINCL))
    die("watching the sandbox's network");
  return fd;
}

void network_open(struct in_addr address) {
  sandbox.sin_addr = address;
  outer = make_networks(address);
  inner = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
  sources[0] = open_source(IPPROTO_TCP, 12, TH_SYN | TH_ACK | TH_RST, TH_SYN);
  sources[1] = open_source(IPPROTO_UDP, 2, UINT16_MAX, NAME_PORT);
}

void network_watch(struct pollfd *watched) {
  for (int index = 0; index < PACKET_SOURCES; index++) {
    watched[index] = (struct pollfd){stream_has_room() ? sources[index] : -1, POLLIN, 0};
  }
}

void network_serve(const struct pollfd *watched) {
  char packet[PACKET_BYTES_MAX];
  for (int index = 0; index < PACKET_SOURCES; index++) {
    for (int count = 0; watched[index].revents && count < PACKETS_AT_ONCE; count++) {
      ssize_t size = read(sources[index], packet, sizeof packet);
      if (size <= 0) break;
      stream_send(FRAME_PACKET, 0, packet, (size_t)size);
    }
  }
}

// One that is lost is asked for again.
void network_deliver(const char *packet, size_t size) {
  sendto(sources[0], packet, size, 0, (const struct sockaddr *)&sandbox, sizeof sandbox);
}

// If a program there is itself connecting to FROM, the two attempts meet and become one connection, as TCP provides.
int network_connect(const char *ends) {
  char texts[2][INET_ADDRSTRLEN];
  uint16_t ports[2];
  struct sockaddr_in addresses[2];
  if (sscanf(ends, "%15s %hu %15s %hu", texts[0], &ports[0], texts[1], &ports[1]) != 4) return -1;
  for (int end = 0; end < 2; end++) {
    addresses[end] = (struct sockaddr_in){AF_INET, htons(ports[end]), {inet_addr(texts[end])}, {0}};
  }
  int fd = outer_socket(SOCK_STREAM, 0);
  bool is_ready = switch_on(fd, SOL_IP, IP_TRANSPARENT) && switch_on(fd, SOL_SOCKET, SO_REUSEADDR) &&
                  switch_on(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT) && switch_on(fd, SOL_TCP, TCP_NODELAY) &&
                  bind(fd, (const struct sockaddr *)&addresses[0], sizeof *addresses) == 0;
  // Nothing is lost on the way, so pacing would only cost time.
  setsockopt(fd, SOL_TCP, TCP_CONGESTION, "reno", sizeof "reno");
  if (is_ready && (connect(fd, (const struct sockaddr *)&addresses[1], sizeof *addresses) == 0 || errno == EINPROGRESS)) return fd;
  close(fd);
  return -1;
}
