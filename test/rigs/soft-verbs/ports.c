// The adapters are the folders of /sys/class/infiniband, with one port each, so NCCL and the agent's probes see the same.
// A port's folder has two files of our own: real_gbps, the rate at which it moves data, and traffic.
#include "soft-verbs.h"
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

#define DEVICES "/sys/class/infiniband"
enum { WIDTH_4X = 2, SPEED_NDR = 128, EVENT_POLL_NS = 100000000 };

/** Mapped by every process that uses the port, so that they share its rate. The rig reads `bytes`. */
typedef struct {
  _Atomic uint64_t bytes[2];
  _Atomic uint64_t busy_until_ns[2];
} Traffic;

typedef struct {
  struct ibv_device verbs;
  Traffic *traffic;
  /** As the last asynchronous event left it. */
  bool reported_up;
} Device;

static int open_port_file(const struct ibv_device *device, const char *name, int flags) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, DEVICES "/%s/ports/1/%s", device->name, name);
  int file = open(path, flags | O_CLOEXEC);
  require(file >= 0, path);
  return file;
}

/** The number that the file starts with. It is read afresh each time, since the rig changes ports in mid-run. */
static double port_number(const struct ibv_device *device, const char *name) {
  char text[64] = "";
  int file = open_port_file(device, name, O_RDONLY);
  require(read(file, text, sizeof text - 1) > 0, name);
  close(file);
  return strtod(text, NULL);
}

int port_lid(const struct ibv_device *device) { return port_number(device, "lid"); }

bool port_is_up(const struct ibv_device *device) { return port_number(device, "state") == IBV_PORT_ACTIVE; }

static uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void port_carry(struct ibv_device *device, Direction direction, size_t bytes) {
  Traffic *traffic = ((Device *)device)->traffic;
  traffic->bytes[direction] += bytes;
  // An adapter takes turns packet by packet, so NCCL's small control messages do not wait behind its data.
  if (bytes <= 4096) return;

  uint64_t now = now_ns(), duration = bytes * 8 / port_number(device, "real_gbps");
  uint64_t busy_until = traffic->busy_until_ns[direction], start;
  do start = busy_until > now ? busy_until : now;
  while (!atomic_compare_exchange_weak(&traffic->busy_until_ns[direction], &busy_until, start + duration));
  sleep_ns(start - now);
}

static struct ibv_device *device_named(const char *name) {
  Device *device = calloc(1, sizeof *device);
  snprintf(device->verbs.name, sizeof device->verbs.name, "%.63s", name);
  int file = open_port_file(&device->verbs, "traffic", O_RDWR);
  device->traffic = mmap(NULL, sizeof(Traffic), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require(device->traffic != MAP_FAILED, "mmap");
  close(file);
  device->reported_up = port_is_up(&device->verbs);
  return &device->verbs;
}

static int is_device(const struct dirent *entry) { return entry->d_name[0] != '.'; }

struct ibv_device **ibv_get_device_list(int *count) {
  struct dirent **entries;
  int found = scandir(DEVICES, &entries, is_device, alphasort);
  require(found >= 0, DEVICES);
  struct ibv_device **list = calloc(found + 1, sizeof *list);
  for (int i = 0; i < found; i++) {
    list[i] = device_named(entries[i]->d_name);
    free(entries[i]);
  }
  free(entries);
  if (count) *count = found;
  return list;
}

/** The devices themselves outlive their list. */
void ibv_free_device_list(struct ibv_device **list) { free(list); }

const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }

int ibv_fork_init(void) { return 0; }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
  struct ibv_context *context = malloc(sizeof *context);
  *context = (struct ibv_context){.device = device, .ops = QUEUE_OPS};
  return context;
}

int ibv_close_device(struct ibv_context *context) {
  free(context);
  return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
  *attr = (struct ibv_device_attr){.phys_port_cnt = 1, .max_qp = 1 << 16, .sys_image_guid = port_lid(context->device)};
  return 0;
}

/** The caller's struct may be older and shorter than ours, so it is filled field by field. */
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out) {
  struct ibv_port_attr *attr = (struct ibv_port_attr *)out;
  attr->state = port_number(context->device, "state");
  attr->phys_state = port_number(context->device, "phys_state");
  attr->lid = port_lid(context->device);
  attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
  attr->max_mtu = attr->active_mtu = IBV_MTU_4096;
  attr->active_width = WIDTH_4X;
  attr->active_speed = SPEED_NDR;
  attr->gid_tbl_len = 1;
  return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) {
  *gid = (union ibv_gid){.raw = {0xfe, 0x80, [15] = port_lid(context->device)}};
  return 0;
}

/** Blocks until the port goes down or comes back. */
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
  Device *device = (Device *)context->device;
  while (port_is_up(&device->verbs) == device->reported_up) sleep_ns(EVENT_POLL_NS);
  device->reported_up = !device->reported_up;
  *event = (struct ibv_async_event){
      .element.port_num = 1,
      .event_type = device->reported_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR,
  };
  return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event) {}

const char *ibv_event_type_str(enum ibv_event_type type) {
  return type == IBV_EVENT_PORT_ACTIVE ? "port active" : "port error";
}
