import { COLLECTIVES, type Collective } from '../../../shared/collectives.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { roundTo } from '../../../shared/stats.ts';
import { formatSize } from '../../../shared/units.ts';
import type { Reading, Symptom } from '../../locate/symptom.ts';
import { isProvisional, type Profile } from '../../profiles/profile.ts';
import type { Basis, CheckOutcome, FindingDetails } from '../check.ts';
import { ncclCodes } from './codes.ts';
import { type Figure, type Measurement, ranksOf } from './measurement.ts';

export interface Floor {
  collective: Collective;
  GBps: number;
  basis: Basis;
  /** A provisional floor only warns. */
  provisional: boolean;
}

export interface Shortfall {
  figure: Figure;
  floor: Floor;
}

/** A measurement held against its floors. */
export interface NcclReading extends Reading {
  measurement: Measurement;
  /** The figure furthest below a firm floor, or failing that a provisional one. */
  shortfall: Shortfall | null;
  floors: readonly Floor[];
}

export function profileFloor(
  profile: Profile,
  path: string,
  collective: Collective,
  GBps: number | undefined,
): Floor[] {
  if (GBps === undefined) return [];
  return [{ collective, GBps, basis: 'profile', provisional: isProvisional(profile, path) }];
}

export function profileFloors(profile: Profile, path: string, floors: Partial<Record<Collective, number>>): Floor[] {
  return COLLECTIVES.flatMap((collective) =>
    profileFloor(profile, `${path}.${collective}`, collective, floors[collective]),
  );
}

export const peerFloor = (collective: Collective, GBps: number): Floor => ({
  collective,
  GBps,
  basis: 'peers',
  provisional: false,
});

export const describeFloor = ({ basis, provisional }: Floor): string =>
  basis === 'peers' ? 'the floor set by the other nodes' : `the profile's ${provisional ? 'provisional ' : ''}floor`;

/** The figure at the largest size, where floors hold. */
export const judgedFigure = ({ figures }: Measurement, collective: Collective): Figure | undefined =>
  figures.findLast((figure) => figure.collective === collective);

export function readingOf(measurement: Measurement, floors: readonly Floor[]): NcclReading {
  const share = ({ figure, floor }: Shortfall) => figure.busbwGBps / floor.GBps;
  const [shortfall = null] = floors
    .flatMap((floor) => {
      const figure = judgedFigure(measurement, floor.collective);
      return figure && figure.busbwGBps < floor.GBps ? [{ figure, floor }] : [];
    })
    .sort((a, b) => Number(a.floor.provisional) - Number(b.floor.provisional) || share(a) - share(b));
  const { id, nodes, trouble, attempt } = measurement;
  const symptom = trouble?.symptom ?? (shortfall && !shortfall.floor.provisional ? 'slow' : null);
  return { id, nodes, symptom, alone: attempt.task.alone ?? true, measurement, shortfall, floors };
}

/** What a later run needs, to tell whether it has cleared this outcome, or whether this one has cleared an earlier. */
export function barsOf(readings: readonly NcclReading[]): Pick<CheckOutcome, 'bar' | 'figures'> {
  const floor = readings.findLast(({ symptom }) => symptom === 'slow')?.shortfall?.floor;
  const good = readings.findLast(({ symptom }) => symptom === null);
  const figures = (good?.measurement.figures ?? []).map(({ collective, busbwGBps: value }) => {
    const held =
      good?.floors.filter((each) => each.collective === collective && !each.provisional && each.GBps > 0) ?? [];
    return [collective, { value, heldTo: held.map(({ basis }) => basis) }];
  });
  return {
    ...(floor && { bar: { figure: floor.collective, basis: floor.basis, value: floor.GBps } }),
    figures: Object.fromEntries(figures),
  };
}

/** What happened, in a few words. */
export function summaryOf({ measurement, shortfall }: NcclReading): string {
  const figure = shortfall?.figure ?? judgedFigure(measurement, 'all_reduce') ?? measurement.figures.at(-1);
  if (measurement.trouble || !figure) return measurement.trouble?.detail ?? 'no result';
  return `${figure.collective} of ${formatSize(figure.sizeBytes)} at ${roundTo(figure.busbwGBps, 2)} GB/s`;
}

export function evidenceOf(readings: readonly NcclReading[]): string[] {
  return readings.map((reading) => {
    const { rail } = reading.measurement.attempt.task;
    const place = `${compressHostlist(reading.nodes)}${rail === undefined ? '' : ` on rail ${rail}`}`;
    return `attempt ${reading.id}: ${place}: ${summaryOf(reading)}`;
  });
}

/** The middle one of the readings' shortfalls, as the figures of a finding. */
export function shortfallDetails(readings: readonly NcclReading[], subject: string): FindingDetails | null {
  const shortfalls = readings
    .flatMap(({ shortfall }) => shortfall ?? [])
    .sort((a, b) => a.figure.busbwGBps - b.figure.busbwGBps);
  const middle = shortfalls[shortfalls.length >> 1];
  if (!middle) return null;
  const observed = roundTo(middle.figure.busbwGBps, 2);
  const expected = roundTo(middle.floor.GBps, 2);
  const message = `${subject} reaches ${observed} GB/s in ${middle.figure.collective}, below ${describeFloor(middle.floor)} of ${expected}`;
  return { observed, expected, unit: 'GB/s', message, evidence: evidenceOf(readings) };
}

const TROUBLES = { hang: 'never finish', error: 'end in an NCCL error', 'wrong-data': 'return wrong values' } as const;

export const describeSymptom = (symptom: Symptom): string => (symptom === 'slow' ? 'are slow' : TROUBLES[symptom]);

/** The failure for a confirmed symptom other than slowness. `subject` is plural, such as "its collectives". */
export function troubleFinding(
  symptom: Exclude<Symptom, 'slow'>,
  subject: string,
  readings: readonly NcclReading[],
  place: Pick<Finding, 'part' | 'rail'> = {},
): Finding {
  const example = readings.find((reading) => reading.symptom === symptom);
  const message = `${subject} ${TROUBLES[symptom]}${example ? ` (${summaryOf(example)})` : ''}`;
  return ncclCodes.fail(`nccl.${symptom}`, { ...place, message, evidence: evidenceOf(readings) });
}

/** The members whose own log shows TCP between nodes. No partner can cause that. */
export function nodesOnSocket({ attempt }: Measurement): string[] {
  return attempt.results
    .filter((result) =>
      ranksOf(result).some(({ log }) =>
        (log.netTransports.length > 0 ? log.netTransports : log.networks).includes('Socket'),
      ),
    )
    .map(({ node }) => node);
}

export function transportFinding(attemptIds: readonly string[], place: Pick<Finding, 'part' | 'rail'> = {}): Finding {
  return ncclCodes.fail('nccl.transport', {
    ...place,
    observed: 'Socket',
    expected: 'RDMA',
    message: `NCCL used its Socket transport${place.part ? ` in place of ${place.part}` : ''}, and the profile requires RDMA`,
    evidence: attemptIds.map((id) => `attempt ${id}: NCCL's log shows NET/Socket`),
  });
}
