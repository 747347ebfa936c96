import type { LimitFunction } from 'p-limit';
import { AgentError, type Heartbeat } from '../../shared/agent-api.ts';
import type { BootLog } from '../../shared/facts/boot-log.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { SetGateRequest, WatchResponse } from '../../shared/gen/gpugate/v1/agent.ts';
import { eventKeyOf, POLLED_FACTS, PORT_ERRORS, portErrorsDigestOf, steadyDigestOf } from '../../shared/live.ts';
import type { Log } from '../../shared/log.ts';
import type { ServerConfig } from '../config.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { FATAL_EVENTS } from '../engine/kit/kernel-events.ts';
import { isClear } from '../engine/model/outcome.ts';
import { applyBootLog, applyLive, probesCanClear } from '../engine/verdict/live.ts';
import { gateLineOf } from '../fleet/verdicts.ts';
import type { RunService } from '../runs/service.ts';
import { createChronicle } from './chronicle.ts';
import { createPortWatch, type PortWatchContext } from './port-watch.ts';
import { probeNode } from './probe.ts';

/** A fault that the polls do not cover, such as a stopped service, is probed again this often. */
const RECHECK_MS = 300_000;
/** A port that counts errors all the time has its node probed no more often than this. */
const PORT_ERRORS_MS = 60_000;

export interface WatchContext extends PortWatchContext {
  runs: Pick<RunService, 'specFor' | 'isTesting'>;
  config: ServerConfig;
  log: Log;
  signal: AbortSignal;
  /** Bounds the probes under way, since every node needs one after a restart. */
  limit: LimitFunction;
}

/** Acts on one agent's heartbeats, for as long as one stream lasts. */
export function createNodeWatch(node: string, context: WatchContext) {
  const { fleet, runs, config, clock, log, signal } = context;
  const ports = createPortWatch(node, context);
  const chronicle = createChronicle(node, context);
  let portErrors = { digest: '', readAtMs: -Infinity };
  let unjudgedLog: BootLog | null = null;
  let judgedEvents: string[] = [];
  let seen: { digests: Record<string, string>; testedAtMs: number | null } | null = null;
  let judgedGpus = Infinity;
  let recheckAtMs = 0;
  let wasInMaintenance = false;
  let probing = false;
  let missedHeartbeat: WatchResponse | null = null;
  let sent = '';
  let sending = false;

  const isInMaintenance = (sinceMs?: number) => fleet.decisions.maintenanceOf(node, sinceMs) !== undefined;

  function judgeLog(bootLog: BootLog): void {
    context.record(node, applyBootLog(CATALOGUE, fleet.recordOf(node), bootLog, clock.nowMs()));
    judgedEvents = bootLog.events.flatMap((event) => (event.beforeEnrolment ? [] : eventKeyOf(bootLog.bootId, event)));
  }

  async function probe(depth: 'live' | 'all', isAfterUpheaval: boolean, bootId: string): Promise<void> {
    const atMs = clock.nowMs();
    const beganAtMs = clock.monotonicMs();
    const { testedAtMs } = fleet.recordOf(node);
    const { facts, judged } = await probeNode(node, depth, context);
    const record = fleet.recordOf(node);
    if (signal.aborted || isInMaintenance(atMs) || record.testedAtMs !== testedAtMs) return;
    const updated = applyLive(CATALOGUE, record, judged, { atMs, isAfterUpheaval, mayClear: !runs.isTesting(node) });
    context.record(node, bootId && bootId !== record.bootId ? { ...updated, bootId } : updated);
    judgedGpus = facts.gpus?.value?.gpus.filter(({ lost }) => !lost).length ?? judgedGpus;
    // A port that drops during a run is that run's to judge.
    await ports.read(judged.rails, isAfterUpheaval || runs.isTesting(node) || seen?.testedAtMs !== testedAtMs);
    portErrors = { digest: portErrorsDigestOf(facts), readAtMs: beganAtMs };
    // Of what was judged, not of the heartbeat, or a fault that came back between the two would never be seen.
    seen = { digests: Object.fromEntries(POLLED_FACTS.map((kind) => [kind, steadyDigestOf(kind, facts)])), testedAtMs };
    if (depth === 'all' || recheckAtMs === 0) recheckAtMs = beganAtMs + RECHECK_MS;
    if (isAfterUpheaval) wasInMaintenance = false;
  }

  function probeIfDue(heartbeat: WatchResponse): void {
    const { bootId, uptimeSeconds = Infinity, digests } = heartbeat;
    missedHeartbeat = probing ? heartbeat : null;
    if (probing || config.live.pollSeconds === 0 || uptimeSeconds < config.live.bootGraceSeconds) return;
    const record = fleet.recordOf(node);
    const hasBooted = Boolean(bootId && record.bootId) && bootId !== record.bootId;
    const isAfterUpheaval = hasBooted || wasInMaintenance;
    const hasCounted =
      ((digests[PORT_ERRORS] ?? portErrors.digest) !== portErrors.digest || ports.awaitsNeighbours()) &&
      clock.monotonicMs() >= portErrors.readAtMs + PORT_ERRORS_MS;
    const hasChanged =
      hasCounted ||
      seen?.testedAtMs !== record.testedAtMs ||
      Object.entries(digests).some(([kind, digest]) => digest !== (seen?.digests[kind] ?? digest));
    const isRecheck =
      clock.monotonicMs() >= recheckAtMs && record.outcomes.some((each) => probesCanClear(CATALOGUE, each));
    if (!isAfterUpheaval && !hasChanged && !isRecheck) return;
    probing = true;
    context
      .limit(
        async () => signal.aborted || probe(isAfterUpheaval || !hasChanged ? 'all' : 'live', isAfterUpheaval, bootId),
      )
      .catch((error: unknown) => {
        // A lost agent shows as silent.
        if (!signal.aborted && !(error instanceof AgentError)) log.error({ node, err: error }, 'live health failed');
      })
      .finally(() => {
        probing = false;
        if (missedHeartbeat && !isInMaintenance()) probeIfDue(missedHeartbeat);
      });
  }

  function orders(): SetGateRequest {
    const { outcomes, gpuCount, profile } = fleet.recordOf(node);
    const guards = config.gate.mode === 'enforce' && !isInMaintenance();
    // Only where the server would fail a lower count too, or the local gate would stay closed with nobody to open it.
    const counted = outcomes.find(({ check }) => check === 'gpu.count');
    const isCountSettled = counted ? isClear(counted) : !profile.name;
    return {
      answer: gateLineOf(fleet.verdictOf(node)),
      fatalEvents: guards ? FATAL_EVENTS : [],
      judgedEvents,
      leastGpus: guards && isCountSettled ? Math.min(gpuCount, judgedGpus) : 0,
      pollMs: config.live.pollSeconds * 1000,
    };
  }

  /** One call at a time, so that an older answer cannot overtake a newer. The next heartbeat repeats one that failed. */
  async function sendGate(): Promise<void> {
    if (sending) return;
    sending = true;
    try {
      for (let next = orders(); !signal.aborted && JSON.stringify(next) !== sent; next = orders()) {
        await fleet.agentOf(node).setGate(next);
        sent = JSON.stringify(next);
      }
    } catch {
      sent = '';
    } finally {
      sending = false;
    }
  }

  return {
    sendGate,
    onHeartbeat(heartbeat: Heartbeat): void {
      if (heartbeat.bootLog) unjudgedLog = openFacts([heartbeat.bootLog]).bootLog?.value ?? null;
      chronicle(heartbeat, heartbeat.bootLog ? unjudgedLog : null);
      fleet.presence.heard(node, heartbeat.busy);
      if (isInMaintenance()) {
        wasInMaintenance = true;
      } else {
        if (unjudgedLog) judgeLog(unjudgedLog);
        unjudgedLog = null;
        if (!probing) ports.judge();
        probeIfDue(heartbeat);
      }
      // Last, so that it takes this heartbeat's events into account.
      heartbeat.confirm?.(gateLineOf(fleet.gateVerdictOf(node)));
      sendGate();
    },
  };
}
