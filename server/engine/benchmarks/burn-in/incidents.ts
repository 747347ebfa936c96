import { groupsOf } from '../../../../shared/collections.ts';
import type { BootEvent } from '../../../../shared/facts/boot-log.ts';
import type { Facts } from '../../../../shared/facts/index.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { MAX_ALLOWED_ERRORS } from '../../../../shared/run-options.ts';
import { sum } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import { momentsOf } from '../../kit/counters.ts';
import { isNodesOwnXid } from '../../kit/kernel-events.ts';
import { leafOf, railsOn } from '../../kit/layout.ts';
import { isSharedAmong } from '../../kit/port-counters.ts';
import type { Cohort } from '../../model/check.ts';
import { burnInCodes, type GpuSeries } from './series.ts';

// The errors that a burn-in must be free of. Each is one node's own, and explains what its partners saw meanwhile.

/** Enough to fail it under any allowance. A counter may leap by millions. */
const MOST_FLAPS = 2 * MAX_ALLOWED_ERRORS + 2;

export interface Incident {
  kind: 'crash' | 'xid' | 'flap';
  /** It happened after this round, and by `round`. */
  since: number;
  round: number;
  part: string;
  rail?: number;
  what: string;
  /** Its neighbours' links dropped with it. */
  isShared?: boolean;
}

/** One fault crashes several GPUs, and logs several Xids, so a round or a reading has one of those at most. */
function incidentsOn(cohort: Cohort, node: string, gpus: readonly GpuSeries[]): Incident[] {
  const crashed = gpus.flatMap(({ part, crashes }) =>
    crashes.map(
      ({ round, message }): Incident => ({
        kind: 'crash',
        since: round - 1,
        round,
        part,
        what: `work on ${part} crashed (${message})`,
      }),
    ),
  );
  const incidents = [...new Map(crashed.toReversed().map((each) => [each.round, each])).values()];
  const readings = cohort.closingProbesOf(node);
  const moments = cohort.memo(momentsOf).get(node) ?? [];

  for (const [index, { round, task }] of readings.entries()) {
    const [before, after] = [moments[index]?.facts ?? {}, moments[index + 1]?.facts ?? {}];
    const since = readings[index - 1]?.round ?? 0;
    if (task.check !== 'burn-in') continue;
    const xidsIn = ({ bootLog }: Facts) => bootLog?.value?.events.filter(isNodesOwnXid) ?? [];
    const countOf = ({ code, pciAddress }: BootEvent, facts: Facts) =>
      sum(xidsIn(facts).flatMap((each) => (each.code === code && each.pciAddress === pciAddress ? each.count : [])));
    const xid = xidsIn(after).find((event) => countOf(event, after) > countOf(event, before));
    if (xid && !crashed.some((each) => each.round > since && each.round <= round)) {
      const part = gpus.find(({ pciAddress }) => pciAddress === xid.pciAddress)?.part ?? 'a GPU';
      incidents.push({ kind: 'xid', since, round, part, what: `${part} logged Xid ${xid.code}` });
    }
    for (const { rail, port } of railsOn(cohort, node)) {
      const dropsIn = ({ rdma }: Facts) =>
        Number(rdma?.value?.ports.find(({ name }) => name === port?.name)?.counters.link_downed ?? Number.NaN);
      const part = port?.name ?? '';
      for (let count = 0; count < Math.min(MOST_FLAPS, dropsIn(after) - dropsIn(before)); count++)
        incidents.push({ kind: 'flap', since, round, part, rail, what: `${part} dropped its link` });
    }
  }
  return incidents.sort((a, b) => a.round - b.round);
}

export function incidentsOf(cohort: Cohort, series: ReadonlyMap<string, GpuSeries[]>): Map<string, Incident[]> {
  const byNode = new Map([...series].map(([node, gpus]) => [node, incidentsOn(cohort, node, gpus)]));
  const flaps = [...byNode].flatMap(([node, own]) =>
    own.flatMap((incident) => (incident.rail === undefined ? [] : { node, rail: incident.rail, incident })),
  );
  for (const alike of groupsOf(flaps, ({ node, rail }) => `${rail} ${leafOf(cohort, node, rail)}`)) {
    // Nodes' counters are not all read after the same rounds.
    const windows = groupsOf(alike, ({ node, incident }) => `${node} ${incident.round}`);
    for (const own of windows) {
      const [{ node, rail, incident: first }] = own;
      const meanwhile = windows.filter(
        ([{ incident }]) => incident.since < first.round && first.since < incident.round,
      );
      const isShared = isSharedAmong(cohort, node, rail, new Set(meanwhile.map(([each]) => each.node)).size);
      for (const { incident } of own) incident.isShared = isShared;
    }
  }
  return byNode;
}

export interface BurnInClock {
  /** Only later rounds count towards its duration. */
  restartedAfter: number;
  /** Since then. */
  errors: number;
  finding: Finding | null;
}

/** The first error past the allowance restarts the clock, and the next one past it is a failure. With none, errors are only counted. */
export function clockOf(incidents: readonly Incident[], allowed: number | undefined, hasWorked: boolean): BurnInClock {
  const restart = allowed === undefined ? undefined : incidents[allowed];
  const since = incidents.slice(restart ? (allowed ?? 0) + 1 : 0);
  const clock = { restartedAfter: restart?.round ?? -1, errors: since.length };
  const last = incidents.at(-1);
  if (allowed === undefined || !last) return { ...clock, finding: null };

  const isOver = restart !== undefined && since.length > allowed;
  const isOwn =
    incidents.filter(({ isShared }) => !isShared).length > 2 * allowed + 1 && (hasWorked || last.kind !== 'crash');
  const ending = isOver
    ? `error ${incidents.length} of the burn-in, after its clock had restarted once${last.isShared ? "; its neighbours' links dropped too, so suspect their switch" : ''}`
    : `${plural(incidents.length, 'error')} in the burn-in, ${restart ? 'so its clock restarted' : `and the terms allow ${allowed}`}`;
  const finding = burnInCodes.at(isOver ? (isOwn ? 'fail' : 'error') : 'warn', 'burn-in.errors', {
    part: last.part,
    ...(last.rail !== undefined && { rail: last.rail }),
    message: `${last.what}: ${ending}`,
    evidence: incidents.slice(-20).map(({ round, what }) => `by round ${round}: ${what}`),
  });
  return { ...clock, finding };
}
