// What NCCL, verbs, CUDA, PyTorch and their launchers print when a job cannot go on. Saved logs and live runs share it.

/**
 * In the order in which they explain each other:
 * - node: the hardware or set-up of the node that says it
 * - application: the job's own doing
 * - killed: something outside the job ended a process
 * - path: the way to a peer, unless that peer had died
 * - hang, and echo: what the others say when they notice
 */
export const ORIGINS = ['node', 'application', 'killed', 'path', 'hang', 'echo'] as const;
export type Origin = (typeof ORIGINS)[number];

interface JobError {
  origin: Origin;
  pattern: RegExp;
  cause: string;
  remedy: string;
}

export const NEXT_TIME =
  'So that the next log says more, set NCCL_DEBUG=INFO, TORCH_NCCL_TRACE_BUFFER_SIZE=2000 and TORCH_NCCL_DUMP_ON_TIMEOUT=1, and keep the output of every rank.';

/** NCCL has written a completion's status as "error 4", "status=4" and "status=IBV_WC_LOC_PROT_ERR(4)". */
const completion = (statuses: string) =>
  new RegExp(String.raw`Got (?:completion|CQE) .{0,200}?(?:error |status=)(?:\w{1,40}\()?(?:${statuses})\b`);

/** The first that fits a line counts. */
export const JOB_ERRORS = {
  ecc: {
    origin: 'node',
    pattern: /uncorrectable ECC error encountered/,
    cause: "a GPU's memory had an uncorrectable ECC error",
    remedy: 'Keep jobs off the node, read its kernel log for the Xid, reset the GPU, and run `gpugate run` on it.',
  },
  noGpu: {
    origin: 'node',
    pattern:
      /no CUDA-capable device is detected|CUDA-capable device\(s\) is\/are busy|CUDA driver initialization failed|CUDA unknown error/,
    cause: 'CUDA could not open a GPU',
    remedy:
      'Run `gpugate check` on the node, and check that the job was given GPUs and that no other process holds them.',
  },
  nvlink: {
    origin: 'node',
    pattern: /uncorrectable NVLink error/,
    cause: 'an NVLink had an uncorrectable error',
    remedy: "Read the node's kernel log for Xid 74 or an SXid, reboot it, and run `gpugate run` on it.",
  },
  fabricManager: {
    origin: 'node',
    pattern: /system not yet initialized/,
    cause: 'CUDA cannot start (error 802), since the NVSwitches are not set up',
    remedy: "Start Fabric Manager, in the driver's own version.",
  },
  nvls: {
    origin: 'node',
    pattern: /Failed to bind NVLink SHARP/,
    cause: 'NVLS memory could not be bound',
    remedy: 'Restart Fabric Manager and reset the GPUs. Until then, NCCL_NVLS_ENABLE=0 lets jobs run.',
  },
  driver: {
    origin: 'node',
    pattern: /CUDA driver version is insufficient|unsupported display driver \/ cuda driver combination/,
    cause: "the node's driver does not suit the job's CUDA",
    remedy: 'Upgrade the driver, reboot if it was upgraded while loaded, or use an older CUDA.',
  },
  portDown: {
    origin: 'node',
    pattern: /NET\/IB ?: .{0,80}async .{0,20}event.{0,80}(?:[Pp]ort [Ee]rror|local catastrophic|device fatal)/,
    cause: 'a fabric port went down, or its adapter failed',
    remedy: "Check that port's cable and its switch's port, and then run `gpugate run` on the node.",
  },
  memlock: {
    origin: 'node',
    pattern: /Call to ibv_(?:reg_mr\w{0,10}|create_[qc][pq]) failed.{0,40}Cannot allocate memory/,
    cause: 'verbs could not lock memory',
    remedy: "Raise the job's locked-memory limit: `ulimit -l unlimited`, or LimitMEMLOCK=infinity for slurmd.",
  },
  registration: {
    origin: 'node',
    pattern: /Call to ibv_reg_(?:dmabuf_)?mr\w{0,10} failed/,
    cause: 'memory could not be registered for RDMA',
    remedy: 'Check that nvidia_peermem is loaded or DMA-BUF works, and then the locked-memory limit.',
  },
  sharedMemory: {
    origin: 'node',
    pattern: /failed to extend \/dev\/shm|Error while creating shared memory segment/,
    cause: '/dev/shm is too small for NCCL',
    remedy:
      'Give the job more shared memory: --shm-size or --ipc=host for Docker, or a memory-backed volume for a pod.',
  },
  noInterface: {
    origin: 'node',
    pattern: /Bootstrap ?: no socket interface found/,
    cause: 'no network interface fits NCCL_SOCKET_IFNAME',
    remedy: 'Set NCCL_SOCKET_IFNAME to an interface that every node has.',
  },
  protection: {
    origin: 'node',
    pattern: completion('4'),
    cause: "the adapter was refused access to a GPU's memory (a local protection error)",
    remedy: 'Turn ACS off on the PCIe switches, and turn the IOMMU off or set iommu=pt.',
  },
  outOfMemory: {
    origin: 'application',
    pattern: /CUDA out of memory|(?:CUDA error: |Cuda failure \d{0,4} ?')out of memory/,
    cause: 'it ran out of GPU memory',
    remedy: 'Use a smaller batch or model, unless another process was holding that GPU.',
  },
  badKernel: {
    origin: 'application',
    pattern:
      /device-side assert triggered|unspecified launch failure|an illegal (?:memory access|instruction) was encountered|misaligned address/,
    cause: 'a GPU kernel went wrong, which is usually a bug of the program',
    remedy: 'Run it with CUDA_LAUNCH_BLOCKING=1. If it happens on only one node, run a burn-in there.',
  },
  sameGpu: {
    origin: 'application',
    pattern: /Duplicate GPU detected/,
    cause: 'two ranks chose the same GPU',
    remedy: 'Give each rank the GPU of its local rank.',
  },
  hostMemory: {
    origin: 'killed',
    pattern: /Detected \d{1,6} oom[-_]kill event|task \d{1,7}: Out Of Memory/,
    cause: 'it ran out of host memory, and the kernel killed it',
    remedy: 'Ask Slurm for more memory, or use fewer data loaders.',
  },
  signal: {
    origin: 'killed',
    pattern: /Signal (?:7|9|11) \(SIG[A-Z]{1,8}\) received|task \d{1,7}: (?:Killed|Segmentation fault|Bus error)/,
    cause: 'a signal ended it, and the log does not say why',
    remedy: "Read that node's kernel log for the OOM killer, a segfault or an Xid.",
  },
  nodeLost: {
    origin: 'killed',
    pattern: /DUE TO NODE FAILURE|srun: error: Node failure on/,
    cause: 'Slurm lost one of its nodes',
    remedy: "slurmctld's log names the node. Read its kernel log, and run `gpugate run` on it.",
  },
  /** Its silence shows it, once another rank has lost a peer. */
  vanished: {
    origin: 'killed',
    pattern: /(?!)/,
    cause: 'a rank ended or froze without a word, and the others lost it',
    remedy: "Read that node's kernel log for the OOM killer, a segfault, an Xid or a reboot.",
  },
  queuePair: {
    origin: 'path',
    pattern: /Call to ibv_modify_qp failed/,
    cause: 'a queue pair could not be connected to its peer',
    remedy:
      "On RoCE, check NCCL_IB_GID_INDEX and the route between the two ports' addresses; on InfiniBand, the partition key.",
  },
  retries: {
    origin: 'path',
    pattern: completion('12'),
    cause: 'a peer never answered over RDMA, or had died',
    remedy:
      'Check both ports and the switches between them; on RoCE also the GID and the route. `gpugate run` on the two nodes finds the part.',
  },
  // 5 is the flush of what was queued behind an earlier error.
  completion: {
    origin: 'path',
    pattern: completion(String.raw`(?!5\b)\d{1,3}`),
    cause: 'an RDMA transfer failed',
    remedy: 'Run `gpugate run` on the two nodes.',
  },
  noRoute: {
    origin: 'path',
    pattern: /NCCL WARN .{0,200}No route to host/,
    cause: "a peer's address cannot be reached",
    remedy: 'Check the firewall, and set NCCL_SOCKET_IFNAME to a network that all nodes share.',
  },
  timeout: {
    origin: 'hang',
    pattern:
      /Watchdog caught collective operation timeout|Heartbeat monitor timed out|watchdog got stuck|Timed out (?:after|waiting) \d/,
    cause: 'it hung until a collective timed out',
    remedy: `Read the end of a suspect's own output, and its node's kernel log. ${NEXT_TIME}`,
  },
  /** A RAS report or a flight recorder shows it, with no line to match. */
  stuck: {
    origin: 'hang',
    pattern: /(?!)/,
    cause: 'its ranks were waiting in a collective',
    remedy:
      "Read the end of a suspect's own output, and its node's kernel log. While the job hangs, `gpugate diagnose` does so for you.",
  },
  lostPeer: {
    origin: 'echo',
    pattern:
      /Connection closed by remote peer|(?:NCCL WARN|gloo).{0,200}Connection (?:reset|closed) by peer|Got (?:completion from|completion with|CQE with)/,
    cause: 'a peer went away, and the log does not say why',
    remedy: `Read the output of the peer that it names. ${NEXT_TIME}`,
  },
  library: {
    origin: 'echo',
    pattern:
      /\bnccl(?:System|Internal|UnhandledCuda|Remote)Error|ncclInvalid(?:Usage|Argument)|\bDist[A-Z]\w{1,12}Error|Error: CUDA error: /,
    cause: 'NCCL, CUDA or PyTorch gave up',
    remedy: NEXT_TIME,
  },
  warning: {
    origin: 'echo',
    pattern: /NCCL WARN (?:Cuda failure|Call to ibv_\w{1,30} failed)/,
    cause: "one of NCCL's calls to CUDA or verbs failed",
    remedy: 'Run `gpugate run` on that node. If it passes, compare the NCCL and CUDA versions of the job with its own.',
  },
  ended: {
    origin: 'echo',
    pattern:
      /ChildFailedError|SignalException|failed \(exitcode: |srun: error: .{1,200} tasks? \d|\*\*\* (?:JOB|STEP) \S{1,40} ON \S{1,100} CANCELLED/,
    cause: 'its launcher ended it',
    remedy: NEXT_TIME,
  },
  /** Any other that ends a Python traceback, so its reader finds it. */
  exception: {
    origin: 'application',
    pattern: /(?!)/,
    cause: 'the program raised an exception of its own',
    remedy: 'Read its traceback.',
  },
} satisfies Record<string, JobError>;

export type JobErrorId = keyof typeof JOB_ERRORS;
export const JOB_ERROR_IDS = Object.keys(JOB_ERRORS) as JobErrorId[];

const ANY = new RegExp(JOB_ERROR_IDS.map((id) => JOB_ERRORS[id].pattern.source).join('|'));

export const jobErrorIn = (line: string): JobErrorId | undefined =>
  ANY.test(line) ? JOB_ERROR_IDS.find((id) => JOB_ERRORS[id].pattern.test(line)) : undefined;

export const precedenceOf = (id: JobErrorId): number => ORIGINS.indexOf(JOB_ERRORS[id].origin);

/** A rank that vanished wrote nothing, so its line is that of a rank that missed it. */
export const quoteOf = (who: string, { id, line }: { id: JobErrorId; line: string }): string =>
  `${who} ${id === 'vanished' ? 'wrote nothing more, and another rank ' : ''}says: ${line}`;
