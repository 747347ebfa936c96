// The entry point of a thread that carries out runs, with its own connections to the database and the agents.

import { parentPort, workerData } from 'node:worker_threads';
import { systemClock as clock, every } from '../shared/clock.ts';
import { append } from '../shared/collections.ts';
import { codeOf, messageOf, required } from '../shared/errors.ts';
import type { Progress } from '../shared/verdict.ts';
import { pinnedAgentKeys } from './auth/key-pin.ts';
import { createDialler, type RemoteAgent } from './fleet/remote-agent.ts';
import { createDriver, type RunNews } from './runs/drive.ts';
import type { Admit } from './runs/leases.ts';
import type { FromRun, RunThreadData, ToRun, ToThread } from './runs/threads.ts';
import { openForRuns } from './store/store.ts';

const PROGRESS_MS = 100;

const { databaseFile, caPem, client, slackMs }: RunThreadData = workerData;
const store = openForRuns(databaseFile);
const dial = createDialler(caPem, client, pinnedAgentKeys(store), slackMs);
const agents = new Map<string, RemoteAgent>();

function agentOf(node: string): RemoteAgent {
  const known = agents.get(node);
  if (known) return known;
  const { host, port } = store.agents.get(node) ?? {};
  const agent = dial(node, required(host && port ? { host, port } : null, `the agent ${node}`));
  agents.set(node, agent);
  return agent;
}

const drive = createDriver({ store, agentOf, clock });

async function carryOut({ id, spec, port, mustAsk }: Extract<ToThread, { kind: 'run' }>): Promise<void> {
  const send = (message: FromRun) => port.postMessage(message);
  const controller = new AbortController();
  const unheard: (() => void)[] = [];
  const asking = new Map<string, ((obstacle: string | null) => void)[]>();
  let closing = false;
  port.on('message', (message: ToRun) => {
    if (message === 'heard') return unheard.shift()?.();
    if (typeof message === 'object') return asking.get(message.node)?.shift()?.(message.obstacle);
    closing = message === 'close';
    controller.abort();
  });
  const tell = (news: RunNews) =>
    new Promise<void>((resolve) => {
      unheard.push(resolve);
      send(news);
    });
  const ask: Admit = (node, lease) =>
    new Promise((resolve) => {
      append(asking, node, resolve);
      send({ kind: 'admit', node, lease });
    });

  let readProgress: (() => Progress) | undefined;
  const sendProgress = () => readProgress && send({ kind: 'progress', progress: readProgress() });
  const stopProgress = every(clock, PROGRESS_MS, sendProgress);
  function onProgress(read: () => Progress): void {
    readProgress = read;
    sendProgress();
  }

  try {
    const order = { id, spec, signal: controller.signal, isClosing: () => closing, onProgress, tell };
    const ending = await drive({ ...order, admit: mustAsk ? ask : undefined });
    send({ kind: 'ended', ending });
  } catch (error) {
    const stack = error instanceof Error ? error.stack : undefined;
    send({ kind: 'failed', message: messageOf(error), code: codeOf(error) ?? undefined, stack });
  } finally {
    stopProgress();
  }
}

parentPort?.on('message', (message: ToThread) => {
  if (message.kind === 'run') return void carryOut(message);
  // It has joined again, perhaps elsewhere, or has been removed.
  agents.get(message.node)?.close();
  agents.delete(message.node);
});
