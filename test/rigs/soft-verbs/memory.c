// Nothing is pinned or protected: a region's key only says whether it is the host's memory or the GPU's.
// In place of GPUDirect, CUDA copies the GPU's memory to and from the sockets' buffers.
#include "soft-verbs.h"
#include <dlfcn.h>

enum { HOST_KEY = 1, GPU_KEY = 2, STAGING_BYTES = 1 << 20 };
enum { CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2, CU_MEMORYTYPE_DEVICE = 2, CU_STREAM_NON_BLOCKING = 1 };

/** The few calls of CUDA's driver that we need, so that the build needs no toolkit. */
static struct {
  int (*pointer_attribute)(void *value, int attribute, const void *pointer);
  int (*get_context)(void **context);
  int (*set_context)(void *context);
  int (*create_stream)(void **stream, unsigned flags);
  int (*allocate_host)(void **memory, size_t bytes);
  int (*copy)(void *to, const void *from, size_t bytes, void *stream);
  int (*wait)(void *stream);
} cuda;

__attribute__((constructor)) static void load_cuda(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  require(library, "loading libcuda.so.1");
  cuda.pointer_attribute = dlsym(library, "cuPointerGetAttribute");
  cuda.get_context = dlsym(library, "cuCtxGetCurrent");
  cuda.set_context = dlsym(library, "cuCtxSetCurrent");
  cuda.create_stream = dlsym(library, "cuStreamCreate");
  cuda.allocate_host = dlsym(library, "cuMemAllocHost_v2");
  cuda.copy = dlsym(library, "cuMemcpyAsync");
  cuda.wait = dlsym(library, "cuStreamSynchronize");
}

/**
 * One stream and one pinned buffer, both made before any collective starts. Given a stream for each thread and
 * pageable buffers instead, a process hangs in its second communicator.
 */
static struct {
  pthread_mutex_t lock;
  void *context, *stream, *staging;
} copier = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void start_copier(void) {
  require(cuda.get_context(&copier.context) == 0, "cuCtxGetCurrent");
  require(cuda.create_stream(&copier.stream, CU_STREAM_NON_BLOCKING) == 0, "cuStreamCreate");
  require(cuda.allocate_host(&copier.staging, STAGING_BYTES) == 0, "cuMemAllocHost");
}

static uint32_t key_of(const void *address) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  unsigned type = 0;
  cuda.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  if (type != CU_MEMORYTYPE_DEVICE) return HOST_KEY;
  pthread_once(&once, start_copier);
  return GPU_KEY;
}

static void copy_by_cuda(void *to, const void *from, size_t bytes) {
  require(cuda.set_context(copier.context) == 0, "cuCtxSetCurrent");
  require(cuda.copy(to, from, bytes, copier.stream) == 0, "cuMemcpyAsync");
  require(cuda.wait(copier.stream) == 0, "cuStreamSynchronize");
}

void copy_registered(Direction direction, void *to, const void *from, size_t bytes, uint32_t key) {
  if (key != GPU_KEY) {
    if (bytes > 0) memcpy(to, from, bytes);
    return;
  }
  pthread_mutex_lock(&copier.lock);
  for (size_t at = 0; at < bytes; at += STAGING_BYTES) {
    size_t piece = bytes - at < STAGING_BYTES ? bytes - at : STAGING_BYTES;
    if (direction == SENT) {
      copy_by_cuda(copier.staging, from + at, piece);
      memcpy(to + at, copier.staging, piece);
    } else {
      memcpy(copier.staging, from + at, piece);
      copy_by_cuda(to + at, copier.staging, piece);
    }
  }
  pthread_mutex_unlock(&copier.lock);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  struct ibv_pd *domain = malloc(sizeof *domain);
  *domain = (struct ibv_pd){.context = context};
  return domain;
}

int ibv_dealloc_pd(struct ibv_pd *domain) {
  free(domain);
  return 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *address, size_t bytes, int access) {
  struct ibv_mr *region = malloc(sizeof *region);
  *region = (struct ibv_mr){.context = domain->context, .pd = domain, .addr = address, .length = bytes};
  region->lkey = region->rkey = key_of(address);
  return region;
}

int ibv_dereg_mr(struct ibv_mr *region) {
  free(region);
  return 0;
}
