// A sandbox's network. docs/keeper-protocol.md describes it.
#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>

// interfaces.c
// Moves this process into a new network, whose eth0 has this address. Returns the namespace at eth0's other end.
int make_networks(struct in_addr address);

// network.c: what this process does at that other end.
#define PACKET_SOURCES 2

void network_open(struct in_addr address);
// Fills PACKET_SOURCES entries.
void network_watch(struct pollfd *watched);
// Sends the owner each packet that begins a TCP connection or asks for a name.
void network_serve(const struct pollfd *watched);
void network_deliver(const char *packet, size_t size);
// Begins a connection, given as "FROM PORT TO PORT". Returns its socket, or -1.
int network_connect(const char *ends);
