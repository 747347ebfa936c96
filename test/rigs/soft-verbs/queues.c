// Queue pairs and completion queues. A queue pair listens on an abstract Unix socket, named by its port's LID and its
// number, and has two threads: one sends its work requests in order, and one places what its peer sends.
//
// As on an adapter, a port that goes down breaks no queue pair by itself. Writes through it go unacknowledged, and
// whichever end sent one fails with IBV_WC_RETRY_EXC_ERR once the queue pair's own timeout and retries have run out.
#include "soft-verbs.h"
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { DEPTH = 1 << 12, POLL_NS = 50000, MLX5_RETRY_EXCEEDED = 0x81 };

typedef struct {
  struct ibv_cq verbs;
  unsigned head, tail;
  struct ibv_wc ring[DEPTH];
} CompletionQueue;

/** What precedes each write on the socket. The answer is one bool: whether it arrived. */
typedef struct {
  uint64_t address;
  uint32_t key, bytes, immediate;
  enum ibv_wr_opcode opcode;
} Header;

typedef struct Work {
  struct Work *next;
  uint64_t id;
  bool signalled;
  Header header;
  const void *source;
  uint32_t source_key;
  char inline_data[];
} Work;

typedef struct {
  /** Its mutex guards the queues below, and its condition wakes the sender. */
  struct ibv_qp verbs;
  Work *first_send, *last_send;
  unsigned receives_head, receives_tail;
  uint64_t receive_ids[DEPTH];

  int peer_lid, peer_number, retries;
  uint64_t timeout_ns;
  _Atomic int listener, inbound, outbound;
  atomic_bool failed, closed;
  pthread_t sender, receiver;
} QueuePair;

// Completion queues

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *user, struct ibv_comp_channel *channel,
                             int vector) {
  CompletionQueue *queue = calloc(1, sizeof *queue);
  queue->verbs = (struct ibv_cq){.context = context, .cq_context = user, .cqe = size};
  pthread_mutex_init(&queue->verbs.mutex, NULL);
  return &queue->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq) {
  free(cq);
  return 0;
}

static void complete(struct ibv_cq *cq, struct ibv_wc completion) {
  CompletionQueue *queue = (CompletionQueue *)cq;
  pthread_mutex_lock(&cq->mutex);
  require(queue->tail - queue->head < DEPTH, "adding to a full completion queue");
  queue->ring[queue->tail++ % DEPTH] = completion;
  pthread_mutex_unlock(&cq->mutex);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions) {
  CompletionQueue *queue = (CompletionQueue *)cq;
  int count = 0;
  pthread_mutex_lock(&cq->mutex);
  while (count < most && queue->head != queue->tail) completions[count++] = queue->ring[queue->head++ % DEPTH];
  pthread_mutex_unlock(&cq->mutex);
  return count;
}

// Sockets

/** Binds or connects. */
static bool reach(typeof(connect) call, int socket, int lid, int number) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  int length = 1 + sprintf(address.sun_path + 1, "soft-verbs/%d/%d", lid, number);
  return call(socket, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + length) == 0;
}

static bool transfer(int socket, Direction direction, void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    char *rest = (char *)data + done;
    ssize_t moved =
        direction == SENT ? send(socket, rest, bytes - done, MSG_NOSIGNAL) : recv(socket, rest, bytes - done, 0);
    if (moved > 0) done += moved;
    else if (moved == 0 || errno != EINTR) return false;
  }
  return true;
}

// Receiving

/** Gives the completion to the oldest receive, if one is posted. */
static bool complete_receive(QueuePair *pair, struct ibv_wc completion) {
  pthread_mutex_lock(&pair->verbs.mutex);
  bool posted = pair->receives_head != pair->receives_tail;
  if (posted) completion.wr_id = pair->receive_ids[pair->receives_head++ % DEPTH];
  pthread_mutex_unlock(&pair->verbs.mutex);
  completion.qp_num = pair->verbs.qp_num;
  if (posted) complete(pair->verbs.recv_cq, completion);
  return posted;
}

static void flush_receives(QueuePair *pair) {
  while (complete_receive(pair, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV})) {}
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
  QueuePair *pair = (QueuePair *)qp;
  pthread_mutex_lock(&qp->mutex);
  for (; request; request = request->next) pair->receive_ids[pair->receives_tail++ % DEPTH] = request->wr_id;
  pthread_mutex_unlock(&qp->mutex);
  if (pair->failed) flush_receives(pair);
  return 0;
}

static bool place(QueuePair *pair, const Header *header, const void *data) {
  struct ibv_device *device = pair->verbs.context->device;
  if (pair->failed || !port_is_up(device)) return false;
  port_carry(device, RECEIVED, header->bytes);
  copy_registered(RECEIVED, (void *)header->address, data, header->bytes, header->key);
  if (header->opcode != IBV_WR_RDMA_WRITE_WITH_IMM) return true;

  struct ibv_wc completion = {
      .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
      .byte_len = header->bytes,
      .imm_data = header->immediate,
      .wc_flags = IBV_WC_WITH_IMM,
  };
  while (!complete_receive(pair, completion) && !pair->closed) sleep_ns(POLL_NS);
  return true;
}

static void *run_receiver(void *argument) {
  QueuePair *pair = argument;
  int socket = pair->inbound = accept4(pair->listener, NULL, NULL, SOCK_CLOEXEC);
  Header header;
  for (bool connected = true; connected && !pair->closed && transfer(socket, RECEIVED, &header, sizeof header);) {
    void *data = malloc(header.bytes);
    bool arrived = transfer(socket, RECEIVED, data, header.bytes) && place(pair, &header, data);
    free(data);
    connected = transfer(socket, SENT, &arrived, sizeof arrived);
  }
  return NULL;
}

// Sending

/** NCCL gives one buffer at most with each request. */
static Work *work_of(const struct ibv_send_wr *request) {
  struct ibv_sge source = request->num_sge > 0 ? request->sg_list[0] : (struct ibv_sge){0};
  bool is_inline = request->send_flags & IBV_SEND_INLINE;
  Work *work = malloc(sizeof *work + (is_inline ? source.length : 0));
  *work = (Work){
      .id = request->wr_id,
      .signalled = request->send_flags & IBV_SEND_SIGNALED,
      .header = {request->wr.rdma.remote_addr, request->wr.rdma.rkey, source.length, request->imm_data, request->opcode},
      .source = (void *)source.addr,
      .source_key = is_inline ? 0 : source.lkey,
  };
  if (is_inline) work->source = memcpy(work->inline_data, work->source, source.length);
  return work;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad) {
  QueuePair *pair = (QueuePair *)qp;
  pthread_mutex_lock(&qp->mutex);
  for (; request; request = request->next) {
    Work *work = work_of(request);
    if (pair->first_send) pair->last_send->next = work;
    else pair->first_send = work;
    pair->last_send = work;
  }
  pthread_cond_signal(&qp->cond);
  pthread_mutex_unlock(&qp->mutex);
  return 0;
}

/** Waits for the next request. Null once the pair is closed and none is left. */
static Work *next_send(QueuePair *pair) {
  pthread_mutex_lock(&pair->verbs.mutex);
  while (!pair->first_send && !pair->closed) pthread_cond_wait(&pair->verbs.cond, &pair->verbs.mutex);
  Work *work = pair->first_send;
  if (work) pair->first_send = work->next;
  pthread_mutex_unlock(&pair->verbs.mutex);
  return work;
}

/** One try at a write: whether the peer acknowledged it. */
static bool transmit(QueuePair *pair, Work *work) {
  struct ibv_device *device = pair->verbs.context->device;
  if (!port_is_up(device)) return false;
  if (pair->outbound < 0) {
    pair->outbound = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!reach(connect, pair->outbound, pair->peer_lid, pair->peer_number)) return false;
  }
  size_t bytes = work->header.bytes;
  void *data = malloc(bytes);
  copy_registered(SENT, data, work->source, bytes, work->source_key);
  port_carry(device, SENT, bytes);
  bool arrived = false;
  bool answered = transfer(pair->outbound, SENT, &work->header, sizeof work->header) &&
                  transfer(pair->outbound, SENT, data, bytes) &&
                  transfer(pair->outbound, RECEIVED, &arrived, sizeof arrived);
  free(data);
  return answered && arrived;
}

static enum ibv_wc_status carry_out(QueuePair *pair, Work *work) {
  if (pair->failed || pair->closed) return IBV_WC_WR_FLUSH_ERR;
  // NCCL reads only from itself, to flush writes into the GPU, and our copies are already complete.
  if (work->header.opcode == IBV_WR_RDMA_READ) return IBV_WC_SUCCESS;
  for (int tries = 0; tries <= pair->retries && !pair->closed; tries++) {
    if (transmit(pair, work)) return IBV_WC_SUCCESS;
    sleep_ns(pair->timeout_ns);
  }
  return IBV_WC_RETRY_EXC_ERR;
}

static void *run_sender(void *argument) {
  QueuePair *pair = argument;
  for (Work *work; (work = next_send(pair)); free(work)) {
    struct ibv_wc completion = {
        .wr_id = work->id,
        .status = carry_out(pair, work),
        .opcode = work->header.opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE,
        .byte_len = work->header.bytes,
        .qp_num = pair->verbs.qp_num,
    };
    bool exhausted = completion.status == IBV_WC_RETRY_EXC_ERR;
    if (exhausted) completion.vendor_err = MLX5_RETRY_EXCEEDED;
    if (work->signalled || completion.status != IBV_WC_SUCCESS) complete(pair->verbs.send_cq, completion);
    if (!exhausted) continue;
    pair->failed = true;
    flush_receives(pair);
  }
  return NULL;
}

const struct ibv_context_ops QUEUE_OPS = {.poll_cq = poll_cq, .post_send = post_send, .post_recv = post_recv};

// A queue pair's life

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *init) {
  static atomic_uint last_number;
  QueuePair *pair = calloc(1, sizeof *pair);
  pair->verbs = (struct ibv_qp){
      .context = domain->context,
      .pd = domain,
      .qp_context = init->qp_context,
      .send_cq = init->send_cq,
      .recv_cq = init->recv_cq,
  };
  pthread_mutex_init(&pair->verbs.mutex, NULL);
  pthread_cond_init(&pair->verbs.cond, NULL);
  pair->inbound = pair->outbound = -1;
  pair->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

  // Other processes use the port too, so take the first number that is free.
  int lid = port_lid(domain->context->device);
  while (!reach(bind, pair->listener, lid, pair->verbs.qp_num = ++last_number)) require(errno == EADDRINUSE, "bind");
  require(listen(pair->listener, 1) == 0, "listen");
  require(pthread_create(&pair->sender, NULL, run_sender, pair) == 0, "pthread_create");
  require(pthread_create(&pair->receiver, NULL, run_receiver, pair) == 0, "pthread_create");
  return &pair->verbs;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) {
  QueuePair *pair = (QueuePair *)qp;
  if (mask & IBV_QP_STATE) qp->state = attr->qp_state;
  if (mask & IBV_QP_AV) pair->peer_lid = attr->ah_attr.dlid;
  if (mask & IBV_QP_DEST_QPN) pair->peer_number = attr->dest_qp_num;
  if (mask & IBV_QP_RETRY_CNT) pair->retries = attr->retry_cnt;
  // InfiniBand's unit is 4.096 us, doubled so many times.
  if (mask & IBV_QP_TIMEOUT) pair->timeout_ns = 4096ull << attr->timeout;
  return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init) {
  attr->qp_state = ((QueuePair *)qp)->failed ? IBV_QPS_ERR : qp->state;
  return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
  QueuePair *pair = (QueuePair *)qp;
  pthread_mutex_lock(&qp->mutex);
  pair->closed = true;
  pthread_cond_signal(&qp->cond);
  pthread_mutex_unlock(&qp->mutex);

  // Wakes the threads where they wait on a socket.
  shutdown(pair->listener, SHUT_RDWR);
  shutdown(pair->inbound, SHUT_RDWR);
  shutdown(pair->outbound, SHUT_RDWR);
  pthread_join(pair->sender, NULL);
  pthread_join(pair->receiver, NULL);
  close(pair->listener);
  close(pair->inbound);
  close(pair->outbound);
  free(pair);
  return 0;
}
