// Two network namespaces, joined by a veth pair. The stages are in the inner one. The outer one leads nowhere, and
// holds only the first process's sockets, which therefore take none of a stage's ports.
#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "network.h"
#include "sandbox.h"

// The ends must differ, or the kernel takes up to a second to see that they are joined.
enum { LOOPBACK = 1, INNER_END, OUTER_END };

#define PREFIX_BITS 24
#define CREATE (NLM_F_CREATE | NLM_F_EXCL)
// Without ARP, a frame is addressed to its own sender. So both ends have this address.
static const unsigned char HARDWARE_ADDRESS[] = {2, 0, 0, 0, 0, 1};

static union {
  struct nlmsghdr header;
  char bytes[4096];
} message;

static void *append(const void *bytes, size_t size) {
  void *place = memcpy(message.bytes + message.header.nlmsg_len, bytes, size);
  message.header.nlmsg_len += (uint32_t)NLMSG_ALIGN(size);
  return place;
}

static void begin(uint16_t type, uint16_t flags, const void *body, size_t size) {
  message.header = (struct nlmsghdr){NLMSG_HDRLEN, type, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags};
  append(body, size);
}

static struct rtattr *add(uint16_t type, const void *bytes, size_t size) {
  struct rtattr *attribute = append(&(struct rtattr){(uint16_t)RTA_LENGTH(size), type}, sizeof *attribute);
  append(bytes, size);
  return attribute;
}

// Makes it hold all that was added after it.
static void enclose(struct rtattr *attribute) {
  attribute->rta_len = (uint16_t)(message.bytes + message.header.nlmsg_len - (char *)attribute);
}

static void submit(int netlink, const char *what) {
  if (send(netlink, &message, message.header.nlmsg_len, 0) < 0) die(what);
  do {
    if (recv(netlink, &message, sizeof message, 0) < 0) die(what);
  } while (message.header.nlmsg_type != NLMSG_ERROR);
  if ((errno = -((struct nlmsgerr *)NLMSG_DATA(&message.header))->error)) die(what);
}

static void begin_link(uint16_t type, uint16_t flags, int index, unsigned switched_on) {
  struct ifinfomsg link = {.ifi_index = index, .ifi_flags = switched_on, .ifi_change = switched_on};
  begin(type, flags, &link, sizeof link);
}

static void add_pair(int netlink, int outer) {
  begin_link(RTM_NEWLINK, CREATE, INNER_END, IFF_UP | IFF_NOARP);
  add(IFLA_IFNAME, "eth0", sizeof "eth0");
  add(IFLA_ADDRESS, HARDWARE_ADDRESS, sizeof HARDWARE_ADDRESS);
  // Otherwise it gets queues for every processor.
  add(IFLA_NUM_TX_QUEUES, &(int){1}, sizeof(int)), add(IFLA_NUM_RX_QUEUES, &(int){1}, sizeof(int));
  struct rtattr *info = add(IFLA_LINKINFO, "", 0);
  add(IFLA_INFO_KIND, "veth", sizeof "veth");
  struct rtattr *data = add(IFLA_INFO_DATA, "", 0);
  struct rtattr *peer = add(VETH_INFO_PEER, &(struct ifinfomsg){.ifi_index = OUTER_END}, sizeof(struct ifinfomsg));
  add(IFLA_ADDRESS, HARDWARE_ADDRESS, sizeof HARDWARE_ADDRESS);
  add(IFLA_NUM_TX_QUEUES, &(int){1}, sizeof(int)), add(IFLA_NUM_RX_QUEUES, &(int){1}, sizeof(int));
  add(IFLA_NET_NS_FD, &outer, sizeof outer);
  enclose(peer), enclose(data), enclose(info);
  submit(netlink, "making the sandbox's eth0, which needs the kernel's veth module");
}

static void bring_up(int netlink, int index, unsigned flags) {
  begin_link(RTM_SETLINK, 0, index, IFF_UP | flags);
  submit(netlink, "bringing up the sandbox's network");
}

// `address` is the attribute `kind` of the route.
static void add_route(int netlink, struct rtmsg route, int index, uint16_t kind, struct in_addr address) {
  route.rtm_family = AF_INET, route.rtm_protocol = RTPROT_BOOT;
  begin(RTM_NEWROUTE, CREATE, &route, sizeof route);
  add(RTA_OIF, &index, sizeof index);
  add(kind, &address, sizeof address);
  submit(netlink, "adding a route to the sandbox's network");
}

// Returns a netlink socket there.
static int enter_new_network(void) {
  int netlink = unshare(CLONE_NEWNET) < 0 ? -1 : socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
  if (netlink < 0) die("making the sandbox's network");
  return netlink;
}

int make_networks(struct in_addr address) {
  int outside = enter_new_network(), outer = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), inside = enter_new_network();
  bring_up(inside, LOOPBACK, 0);
  add_pair(inside, outer);
  bring_up(outside, OUTER_END, IFF_NOARP);

  struct ifaddrmsg own = {AF_INET, PREFIX_BITS, .ifa_index = INNER_END};
  begin(RTM_NEWADDR, CREATE, &own, sizeof own);
  add(IFA_LOCAL, &address, sizeof address);
  submit(inside, "giving the sandbox its address");
  struct in_addr gateway = {htonl((ntohl(address.s_addr) & ~0u << (32 - PREFIX_BITS)) | 1)};
  add_route(inside, (struct rtmsg){.rtm_table = RT_TABLE_MAIN, .rtm_type = RTN_UNICAST}, INNER_END, RTA_GATEWAY, gateway);

  // Until this table exists, the kernel takes any address that a socket is bound to for a broadcast.
  struct rtmsg back = {.rtm_dst_len = 32, .rtm_table = RT_TABLE_LOCAL, .rtm_scope = RT_SCOPE_LINK, .rtm_type = RTN_UNICAST};
  add_route(outside, back, OUTER_END, RTA_DST, address);
  // Every packet is taken in. But the kernel does not count this table's addresses as its own, so it cannot refuse
  // a connection in their name, and the program waits until the owner has decided.
  struct rtmsg all = {.rtm_table = RT_TABLE_DEFAULT, .rtm_scope = RT_SCOPE_HOST, .rtm_type = RTN_LOCAL};
  add_route(outside, all, OUTER_END, RTA_DST, (struct in_addr){INADDR_ANY});

  // Asking makes the kernel finish bringing it up. Until then, it drops what it is given.
  begin_link(RTM_GETLINK, 0, INNER_END, 0);
  submit(inside, "looking at the sandbox's eth0");
  close(inside), close(outside);
  return outer;
}
