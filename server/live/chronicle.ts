import type { BootLog } from '../../shared/facts/boot-log.ts';
import type { WatchResponse } from '../../shared/gen/gpugate/v1/agent.ts';
import { eventKeyOf } from '../../shared/live.ts';
import { kernelFindings } from '../engine/kit/kernel-events.ts';
import type { ProbeContext } from './probe.ts';

/** Puts what one stream of heartbeats tells into the journal, dated by the server's clock and the node's uptime. */
export function createChronicle(node: string, { fleet, clock }: Pick<ProbeContext, 'fleet' | 'clock'>) {
  const told = new Set<string>();
  let isFirst = true;

  return ({ bootId, uptimeSeconds }: WatchResponse, log: BootLog | null): void => {
    const nowMs = clock.nowMs();
    const bootedAtMs = uptimeSeconds === undefined ? null : nowMs - uptimeSeconds * 1000;
    if (fleet.presence.silenceOf(node)) fleet.journal.note(node, 'heard', 'its agent was heard again');
    if (isFirst && bootId && bootedAtMs !== null) fleet.journal.note(node, 'boot', 'it booted', bootedAtMs, bootId);

    for (const event of log?.events ?? []) {
      const kind = eventKeyOf(bootId, event);
      const key = `${kind} ${event.lastUptimeUs}`;
      const loggedAtMs =
        bootedAtMs === null || event.lastUptimeUs === null ? null : bootedAtMs + event.lastUptimeUs / 1000;
      const isNew = !told.has(kind);
      told.add(kind);
      // The kernel's stamps drift from the uptime, and a new kind of event is sent at once.
      const atMs = isNew && !isFirst ? nowMs : loggedAtMs;
      if (atMs === null || atMs > nowMs) continue;
      const [finding] = kernelFindings([{ ...event, beforeEnrolment: false }], {});
      const lesser = event.kind === 'link-down' ? 'link' : finding ? 'kernel' : 'application';
      fleet.journal.note(
        node,
        finding?.severity === 'fail' ? 'fatal' : lesser,
        finding?.message ?? event.line,
        atMs,
        key,
      );
    }
    isFirst = false;
  };
}
