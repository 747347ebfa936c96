// A stand-in libibverbs: enough of reliable-connection verbs to carry NCCL's InfiniBand transport between processes.
// ports.c has the adapters, memory.c the registered memory, and queues.c the traffic, which crosses Unix sockets.
#pragma once
#define _GNU_SOURCE
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// The header wraps these in macros, and we define the functions behind them.
#undef ibv_query_port
#undef ibv_reg_mr

typedef enum { SENT, RECEIVED } Direction;

int port_lid(const struct ibv_device *device);
bool port_is_up(const struct ibv_device *device);
/** Counts the bytes, and waits until the port would have room for them at its real rate. */
void port_carry(struct ibv_device *device, Direction direction, size_t bytes);

/** `key` is that of the source of what is sent, or of the destination of what is received. */
void copy_registered(Direction direction, void *to, const void *from, size_t bytes, uint32_t key);

/** The calls that verbs.h makes inline, through a context. */
extern const struct ibv_context_ops QUEUE_OPS;

static inline void sleep_ns(uint64_t ns) {
  struct timespec left = {ns / 1000000000, ns % 1000000000};
  while (nanosleep(&left, &left) != 0) {}
}

/** A fault of the rig itself must not pass for one of the fabric. */
static inline void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "soft-verbs: %s failed\n", what);
  abort();
}
