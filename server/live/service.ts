import pLimit from 'p-limit';
import { AgentError } from '../../shared/agent-api.ts';
import { type Clock, every, sleep } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import type { ServerConfig } from '../config.ts';
import type { PortHistory } from '../engine/verdict/port-errors.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { RunService } from '../runs/service.ts';
import type { Store } from '../store/store.ts';
import { createNodeWatch } from './node-watch.ts';
import { createRecorder } from './recorder.ts';

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 30_000;
/** Half of the dialler's, so that dead nodes never keep a run or a joining agent waiting. */
const MAX_DIALS = 16;
/** With thousands of nodes switched off, dialling them must not take the server's time. An agent that starts announces itself. */
const RETRY_MS_A_SILENT_NODE = 100;
const MAX_PROBES = 64;
const CHORES_MS = 10_000;
const SAVE_SIGHTINGS_MS = 300_000;

export interface LiveOptions {
  store: Store;
  fleet: Fleet;
  runs: RunService;
  config: ServerConfig;
  clock: Clock;
  log: Log;
}

/** Keeps a stream open to every agent. Returns how to stop. */
export function startLiveHealth(options: LiveOptions): () => void {
  const { fleet, clock, log } = options;
  const recorder = createRecorder(options);
  const streams = new Map<string, { controller: AbortController; watch?: ReturnType<typeof createNodeWatch> }>();
  const dialInTurn = pLimit(MAX_DIALS);
  const portHistories = new Map<string, PortHistory>();
  const limit = pLimit(MAX_PROBES);

  async function follow(node: string): Promise<void> {
    streams.get(node)?.controller.abort();
    streams.delete(node);
    if (!fleet.has(node)) return;
    const stream: NonNullable<ReturnType<typeof streams.get>> = { controller: new AbortController() };
    const { signal } = stream.controller;
    streams.set(node, stream);
    const agent = fleet.agentOf(node);

    // One that has just joined was reached a moment ago, and need not queue behind dead ones.
    for (let tries = 0; !signal.aborted; tries++) {
      try {
        if (!agent.isConnected()) await dialInTurn(async () => signal.aborted || agent.describe());
        if (signal.aborted) return;
        const watch = createNodeWatch(node, { ...options, signal, limit, portHistories, record: recorder.record });
        await agent.watch((heartbeat) => {
          if (signal.aborted) return;
          tries = 0;
          stream.watch = watch;
          watch.onHeartbeat(heartbeat);
        }, signal);
      } catch (error) {
        if (signal.aborted) return;
        // An agent that is too old to be watched has still answered.
        if (error instanceof AgentError && error.reason === 'invalid') fleet.presence.heard(node, false);
        else fleet.presence.lost(node);
        if (stream.watch) {
          log.warn({ node }, `the agent has gone silent: ${messageOf(error)}`);
          fleet.journal.note(
            node,
            'silent',
            'its agent went silent',
            clock.nowMs() - 1000 * fleet.presence.ageSecondsOf(node),
          );
        }
      }
      stream.watch = undefined;
      const backOffMs = Math.min(FIRST_RETRY_MS * 2 ** tries, LONGEST_RETRY_MS);
      await sleep(clock, Math.max(backOffMs, fleet.presence.silentCount() * RETRY_MS_A_SILENT_NODE), signal);
    }
  }

  function onVerdict(node: string): void {
    streams.get(node)?.watch?.sendGate();
    recorder.alertIfCapped();
  }

  function saveSightings(): void {
    try {
      fleet.presence.save();
    } catch (error) {
      log.error(`the agents' ages are not saved: ${messageOf(error)}`);
    }
  }

  fleet.events.on('agent', follow).on('verdict', onVerdict);
  for (const node of fleet.names()) follow(node);
  const timers = [
    every(clock, CHORES_MS, () => {
      recorder.retry();
      recorder.alertIfCapped();
    }),
    every(clock, SAVE_SIGHTINGS_MS, saveSightings),
  ];

  return () => {
    fleet.events.off('agent', follow).off('verdict', onVerdict);
    for (const stop of timers) stop();
    for (const { controller } of streams.values()) controller.abort();
    recorder.retry();
    saveSightings();
  };
}
