import type { Address } from '../../shared/address.ts';
import type { Clock } from '../../shared/clock.ts';
import type { Observed } from '../../shared/facts/index.ts';
import type { NcclRank, NcclRow } from '../../shared/facts/nccl.ts';
import type { WorkerRequest } from '../gpu/protocol.ts';

/** The agent's one door to the machine. It owns all waiting: every call answers by a deadline, and none rejects. */
export interface Host {
  readonly simulated: boolean;
  readonly clock: Clock;
  readonly files: HostFiles;
  run(command: Command): Promise<CommandResult>;
  /** Starts a server on a free port, and answers once it listens there. `ended` is its result if it ended first. */
  startListener(
    commandFor: (port: number) => Command,
  ): Promise<Observed<{ port: number; result: Promise<CommandResult> }> & { ended?: CommandResult }>;
  /** Sends a request to a port of this machine, and gives all that comes back until it closes. */
  ask(address: Address, request: string, deadlineMs: number): Promise<Observed<string>>;
  startWorker(env: Record<string, string>): GpuWorker;
  /** Reports the lines that the kernel logs from now on, or that the log must be read anew. Returns how to stop. */
  followKernelLog(follower: { onLines(lines: string): void; onRestart(): void }): () => void;
  /** Takes the machine for benchmarks, and returns how to give it back; null if someone else has it. */
  lock(): Promise<(() => Promise<void>) | null>;
  interfaceWithAddress(address: string): string | null;
  /** Of the kernel that runs the agent and the Slurm hooks, whatever the host root. */
  kernelTime(): KernelTime;
}

export interface KernelTime {
  bootId: string;
  uptimeSeconds: number;
}

/** Paths are the machine's own, such as /sys/class, whatever the host root. */
export interface HostFiles {
  read(path: string): Promise<Observed<Buffer>>;
  /** Of the file system that is mounted there. */
  freeBytes(path: string): Promise<Observed<number>>;
  list(path: string): Promise<Observed<string[]>>;
  /** Follows symbolic links. */
  resolve(path: string): Promise<Observed<string>>;
}

export interface Command {
  program: string;
  args: readonly string[];
  deadlineMs: number;
  signal?: AbortSignal;
  /** For a launcher that must end what it started elsewhere: it gets SIGTERM, and this long, before SIGKILL. */
  graceMs?: number;
  /** What to call it in messages; by default, its whole command line. */
  label?: string;
}

export interface CommandOutput {
  exitCode: number;
  stdout: string;
  stderr: string;
}

export type CommandResult = Observed<CommandOutput>;

export interface GpuWorker {
  isAlive(): boolean;
  /** One at a time. Any ending but `finished` leaves the worker dead. */
  request(request: WorkerRequest, options: WorkerCall): Promise<WorkerEnd>;
  kill(): Promise<void>;
}

export interface WorkerCall {
  /** Starts again at every sign of progress, so that neither a long sweep nor a slow link needs a longer one. */
  deadlineMs: number;
  signal?: AbortSignal;
  onRow?(row: NcclRow): void;
  onBeat?(): void;
}

export interface WorkerEnd {
  ending: NcclRank['ending'];
  /** The reply when finished, and otherwise the reason. */
  text: string;
  /** What the libraries printed during the request. */
  log: string;
}
