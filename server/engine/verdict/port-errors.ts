import { groupsOf } from '../../../shared/collections.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import { WATCHED_COUNTERS } from '../../../shared/live.ts';
import { sum } from '../../../shared/stats.ts';
import { HOUR_MS } from '../../../shared/units.ts';
import { loadCodes } from '../kit/codes.ts';
import { BETWEEN_RUNS } from '../kit/counter-findings.ts';
import type { Catalogue } from '../model/check.ts';
import type { Outcome } from '../model/outcome.ts';
import { isClear, outcome } from '../model/outcome.ts';
import { isSamePart } from '../model/part.ts';
import { withFaultsNoted } from './accrual.ts';
import { type NodeRecord, withOutcomes } from './record.ts';

// What a node's fabric ports count between runs.

/** One drop may be a cable that was reseated, and two a switch that was restarted. */
export const FLAPS_THAT_FAIL = 3;

export interface FabricPort extends Pick<RdmaPort, 'name' | 'guid' | 'counters'> {
  rail: number;
}

export interface PortHistory {
  ports: FabricPort[];
  /** Those of the last hour. */
  rises: { atMs: number; port: FabricPort; counter: string; count: number }[];
}

/** Either way, so that what was dated by a clock that was ahead does not linger. */
const isRecent = (thenMs: number, nowMs: number) => Math.abs(nowMs - thenMs) < HOUR_MS;

/** A counter that was reset, or is of another adapter, has not risen. */
export function withReading(history: PortHistory | null, ports: FabricPort[], atMs: number): PortHistory {
  const rises = ports.flatMap((port) => {
    const before = history?.ports.find(({ name, guid }) => name === port.name && guid === port.guid);
    return Object.keys(WATCHED_COUNTERS).flatMap((counter) => {
      const count = Number(port.counters[counter]) - Number(before?.counters[counter]);
      return count > 0 ? { atMs, port, counter, count } : [];
    });
  });
  return { ports, rises: [...(history?.rises ?? []).filter((rise) => isRecent(rise.atMs, atMs)), ...rises] };
}

const countIn = (rises: PortHistory['rises'], wanted: string) =>
  sum(rises.flatMap(({ counter, count }) => (counter === wanted ? count : [])));

/** The rails whose link dropped this often in the last hour. */
export const flappingRailsIn = ({ rises }: PortHistory, times: number): number[] =>
  groupsOf(rises, ({ port }) => port.rail).flatMap((own) =>
    countIn(own, 'link_downed') >= times ? own[0].port.rail : [],
  );

/** A warning lasts an hour. A failure stays until a run has loaded the ports. `sharedRails` dropped on its neighbours too. */
export function applyPortErrors(
  catalogue: Catalogue,
  record: NodeRecord,
  history: PortHistory,
  sharedRails: readonly number[],
  atMs: number,
): NodeRecord {
  const rises = history.rises.filter((rise) => isRecent(rise.atMs, atMs));
  const findings = groupsOf(rises, ({ port }) => port.rail).flatMap((own) => {
    const { name, guid, rail } = own[0].port;
    const risen = Object.entries(WATCHED_COUNTERS).filter(([counter, hourly]) => countIn(own, counter) > hourly);
    if (risen.length === 0) return [];
    const counts = risen.map(([counter]) => `${countIn(own, counter)} ${counter}`).join(', ');
    const isShared = sharedRails.includes(rail);
    const details = {
      part: name,
      rail,
      ...(guid && { serial: guid }),
      message: `${name} counted ${counts} within an hour${isShared ? ", and its neighbours' links dropped too, so suspect their switch" : ''}`,
      evidence: [`live health at ${new Date(own.at(-1)?.atMs ?? atMs).toISOString()}`],
    };
    return countIn(own, 'link_downed') >= FLAPS_THAT_FAIL && !isShared
      ? loadCodes.fail('rdma.flapping', details)
      : loadCodes.warn('rdma.port-errors', details);
  });

  const isOwn = ({ check, part }: Outcome) => check === 'load' && isSamePart(part, BETWEEN_RUNS);
  const old = record.outcomes.find(isOwn);
  const gist = (some: Outcome['findings']) => some.map(({ message }) => message).join();
  const isFromBeforeRestart = findings.length === 0 && isRecent(old?.atMs ?? 0, atMs);
  if ((old && !isClear(old)) || gist(old?.findings ?? []) === gist(findings) || isFromBeforeRestart) return record;

  const figure = ['rail', 'rdma.write'].find((id) => record.outcomes.some(({ check }) => check === id));
  const judged = { ...outcome(findings, BETWEEN_RUNS), check: 'load', run: null, atMs };
  const fresh: Outcome =
    judged.result === 'fail'
      ? { ...judged, owes: {}, bar: { figure: figure ?? 'load', basis: 'profile', value: 1 } }
      : judged;
  const outcomes = [...record.outcomes.filter((each) => !isOwn(each)), ...(findings.length > 0 ? [fresh] : [])];
  return withOutcomes(record, withFaultsNoted(catalogue, record.outcomes, outcomes), atMs);
}
