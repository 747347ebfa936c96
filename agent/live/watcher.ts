import pLimit from 'p-limit';
import type { Heartbeat } from '../../shared/agent-api.ts';
import { every } from '../../shared/clock.ts';
import type { DataDir } from '../../shared/data-dir.ts';
import type { BootLog } from '../../shared/facts/boot-log.ts';
import { openFacts, sealFact } from '../../shared/facts/envelope.ts';
import type * as rpc from '../../shared/gen/gpugate/v1/agent.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import type { Log } from '../../shared/log.ts';
import type { NodeOptions } from '../config.ts';
import { runProbes } from '../probes/index.ts';
import { numberIn } from '../probes/probe.ts';
import { createEventLog, logAtEnrolmentOf } from './events.ts';
import { openLocalGate } from './local-gate.ts';
import { createPolls } from './polls.ts';

/** Well within the 15 s for which the prolog trusts a confirmation. */
const HEARTBEAT_MS = 10_000;

export interface WatcherOptions {
  node: NodeOptions;
  dataDir: DataDir;
  log: Log;
  isLeased(): boolean;
  hasJoined: boolean;
}

/** Follows the node's health for the server, and keeps the local gate, whether or not the server is there. */
export async function startWatcher({ node, dataDir, log, isLeased, hasJoined }: WatcherOptions) {
  const { host } = node;
  let mark: BootLog | null = null;
  const gate = openLocalGate(node.name, dataDir, log);
  const events = createEventLog(gate.saved.log);
  const polls = createPolls(node, isLeased, () => sendHeartbeat());
  const listeners = new Set<(heartbeat: Heartbeat) => void>();
  const inTurn = pLimit(1);
  let { orders } = gate.saved;
  let uptimeSeconds: number | undefined;
  let closed = false;

  const save = () => closed || gate.save({ orders, log: events.current() }, polls.reading.workingGpus);

  function sendHeartbeat(bootLog?: Fact): void {
    const { digests, busy } = polls.reading;
    const { bootId } = events.current();
    // The reply may be held up anywhere, or read after a freeze, but it cannot have been made before now.
    const sentAt = host.kernelTime();
    for (const listener of listeners) {
      const confirm = (answer: string) =>
        closed || !listeners.has(listener) || gate.setAllowedAt(answer === 'allow' ? sentAt : null);
      listener({ bootId: bootId ?? '', uptimeSeconds, digests, busy, bootLog, confirm });
    }
    save();
  }

  const publishLog = () =>
    inTurn(async () => sendHeartbeat(await sealFact('bootLog', { value: events.current() }, '')));

  async function readLog(): Promise<void> {
    const facts = openFacts(await runProbes({ ...node, address: null, logAtEnrolment: mark }, ['bootLog']));
    events.merge(facts.bootLog?.value ?? { bootId: await readBootId(), wrapped: false, events: [] });
    await publishLog();
  }

  const readText = async (path: string) => (await host.files.read(path)).value?.toString().trim() || null;
  const readBootId = () => readText('/proc/sys/kernel/random/boot_id');

  async function readBoot(): Promise<void> {
    uptimeSeconds = numberIn(await readText('/proc/uptime')) ?? undefined;
    const bootId = await readBootId();
    if (bootId !== null && bootId !== events.current().bootId) await readLog();
  }

  // Before the first reading, so that no line falls between the two.
  const stopFollowing = host.followKernelLog({
    onLines: (lines) => void (events.addLines(lines) && publishLog()),
    onRestart: readLog,
  });
  const stopHeartbeats = every(host.clock, HEARTBEAT_MS, () => readBoot().then(() => sendHeartbeat()));

  function close(): void {
    closed = true;
    gate.setAllowedAt(null);
    stopFollowing();
    stopHeartbeats();
    polls.setInterval(0);
  }

  try {
    mark = await logAtEnrolmentOf(node, dataDir, hasJoined);
    await readLog();
    await readBoot();
  } catch (error) {
    close();
    throw error;
  }
  polls.setInterval(orders.pollMs);

  return {
    close,
    logMark: () => mark,

    watch(onHeartbeat: (heartbeat: Heartbeat) => void, signal: AbortSignal): Promise<void> {
      listeners.add(onHeartbeat);
      publishLog();
      return new Promise((resolve) =>
        signal.addEventListener('abort', () => {
          listeners.delete(onHeartbeat);
          if (!closed) gate.setAllowedAt(null);
          resolve();
        }),
      );
    },

    async setGate(request: rpc.SetGateRequest): Promise<void> {
      orders = request;
      if (!closed) polls.setInterval(orders.pollMs);
      save();
    },

    async markRepair(): Promise<void> {
      mark = await logAtEnrolmentOf(node, dataDir, false);
      events.clear();
      orders = { ...orders, judgedEvents: [] };
      await readLog();
    },
  };
}
