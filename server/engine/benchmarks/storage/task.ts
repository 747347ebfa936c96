import { z } from 'zod';
import type { PhaseResult, StoragePhase } from '../../../../shared/facts/storage.ts';
import { sum } from '../../../../shared/stats.ts';
import { accountOf, defineTaskKind, type Found, lacking } from '../../kit/attempts.ts';
import { PORT_COUNTERS } from '../../kit/counters.ts';
import { profileCeiling, profileFloor } from '../../kit/readings.ts';
import { type Metric, measuredAs } from '../../model/metric.ts';
import { defineCodes } from '../../model/outcome.ts';
import { bytesOf, defineNamedLimits, type Profile, sizeSchema } from '../../model/profile.ts';
import type { Limit } from '../../model/reading.ts';
import type { Attempt, BenchTask } from '../../model/run.ts';

const limit = (what: string) => z.number().positive().optional().describe(what);

const folderSchema = z.strictObject({
  minReadGBps: limit(
    "The floor for one node's reads of 1 MiB, in the folder that its agent's config has under this name",
  ),
  minWriteGBps: limit('The same for writes'),
  minReadIops: limit('For random reads of 4 KiB'),
  minWriteIops: limit('For random writes of 4 KiB'),
  maxLatencyUs: limit('The p99 time of a random read of 4 KiB, one at a time'),
  minTotalReadGBps: limit('The floor for the reads of all nodes together'),
  minTotalWriteGBps: limit('The same for writes'),
  atOnce: z
    .union([z.int().min(1), z.literal('all')])
    .default(1)
    .describe('How many nodes take their own test at a time. Write all for local disks'),
  size: sizeSchema.default('4GiB').describe("Of one node's files together"),
  jobs: z.int().min(1).max(256).default(8).describe("fio's jobs on each node, each with a file of its own"),
  seconds: z.int().min(1).max(600).default(10).describe('Of each figure'),
});

export const storageLimits = defineNamedLimits('storage', folderSchema);

const UNSTATED = folderSchema.parse({});
export const folderLimitsOf = (profile: Profile, name: string) => storageLimits.of(profile).get(name) ?? UNSTATED;

export const storageCodes = defineCodes({
  'storage.bandwidth': {
    meaning:
      'Storage is slow. On a node, that node is slower than the others; on the run, the file system is slow for most nodes, or for all together',
    remedy:
      "Check the node's mount options, its client's version, and its link to the storage; for a local disk, its PCIe link and health.",
  },
  'storage.wrong-data': {
    meaning: 'Data that was written came back changed',
    remedy: "Keep data off it. Check the disk's health, or the node's adapter and the storage servers' logs.",
  },
  'storage.error': {
    meaning: 'Reads or writes end in an I/O error',
    remedy: "Read the node's kernel log, and check the disk or the way to the storage servers.",
  },
  'storage.untested': {
    meaning:
      'fio is missing, or the folder is missing, full, read-only, hung or on another kind of file system than elsewhere',
    remedy: 'Mend the cause that the message names, and run again.',
  },
  'storage.buffered': {
    meaning: "The file system refused direct I/O, so the figures may be those of the node's own cache",
    remedy: "Allow direct I/O in its mount options, or give it a size well above the node's memory.",
  },
});

export interface StorageTask extends BenchTask {
  kind: 'storage';
  /** The folder's name. */
  test: string;
  sizeBytes: number;
  jobs: number;
  seconds: number;
  phases: StoragePhase[];
  writers: number;
}

/** From the first member's start to the last one's end, so that members which did not overlap add nothing. */
const perSecond = (countOf: (result: PhaseResult) => number) => (results: PhaseResult[]) => {
  const start = results.reduce((first, each) => Math.min(first, each.endSeconds - each.seconds), Infinity);
  const end = results.reduce((last, each) => Math.max(last, each.endSeconds), 0);
  return sum(results.map(countOf)) / (end - start);
};
const GBps = { unit: 'GB/s', better: 'more', of: perSecond(({ bytes }) => bytes / 1e9) } as const;
const IOPS = { unit: 'IOPS', better: 'more', of: perSecond(({ operations }) => operations) } as const;
const P99 = { unit: 'us', better: 'less', of: ([result]: PhaseResult[]) => result?.p99Us ?? Number.NaN } as const;

export const FIGURES = [
  { phase: 'write', label: 'writes', key: 'minWriteGBps', totalKey: 'minTotalWriteGBps', ...GBps },
  { phase: 'read', label: 'reads', key: 'minReadGBps', totalKey: 'minTotalReadGBps', ...GBps },
  { phase: 'writeIops', label: 'small writes', key: 'minWriteIops', totalKey: null, ...IOPS },
  { phase: 'readIops', label: 'small reads', key: 'minReadIops', totalKey: null, ...IOPS },
  { phase: 'latency', label: 'the p99 of a small read', key: 'maxLatencyUs', totalKey: null, ...P99 },
] as const;

export const metricOf = (name: string, { phase, label, unit, better }: (typeof FIGURES)[number]): Metric => ({
  figure: `${name}.${phase}`,
  label: `${label} on ${name}`,
  unit,
  better,
});

export function storageLimitsOn(profile: Profile, name: string, which: 'key' | 'totalKey'): Limit[] {
  return FIGURES.flatMap((each) => {
    const key = each[which];
    const stated = each.better === 'more' ? profileFloor : profileCeiling;
    const value = key ? folderLimitsOf(profile, name)[key] : undefined;
    return stated(profile, `storage.${name}.${key}`, metricOf(name, each).figure, value);
  });
}

/** Alone, a node also has its other figures taken where they have limits, and its data read back. */
export function storageTaskOf(profile: Profile, name: string, nodes: string[], writers = nodes.length): StorageTask {
  const limits = folderLimitsOf(profile, name);
  const isAlone = nodes.length === 1;
  const timed = FIGURES.filter(({ key, totalKey }) => totalKey || (isAlone && limits[key])).map(({ phase }) => phase);
  return {
    kind: 'storage',
    test: name,
    members: nodes.map((node) => ({ node })),
    sizeBytes: bytesOf(limits.size),
    jobs: limits.jobs,
    seconds: limits.seconds,
    phases: isAlone ? [...timed, 'verify'] : timed,
    writers,
    deadlineMs: 30_000,
  };
}

function foundIn({ task, results }: Attempt<StorageTask>): Found {
  const all = results.flatMap(({ facts }) => facts.storage?.value ?? []);
  const [fault] = all.flatMap((each) => each.fault ?? []);
  if (fault) return { trouble: { symptom: fault.kind, detail: fault.message }, values: [] };
  const values = FIGURES.filter(({ phase }) => task.phases.includes(phase)).flatMap((figure) => {
    const value = figure.of(all.flatMap(({ phases }) => phases.filter(({ phase }) => phase === figure.phase)));
    return Number.isFinite(value) ? measuredAs(metricOf(task.test, figure), Number(value.toPrecision(4))) : [];
  });
  return { trouble: null, values };
}

export const storageKind = defineTaskKind<StorageTask>({
  kind: 'storage',
  metrics: [],
  peersOf: ({ members, test: name, sizeBytes, jobs, seconds, phases, writers }) =>
    members.map(() => ({ $case: 'storage', storage: { name, sizeBytes, jobs, seconds, phases, writers } })),
  toolError: (details) => storageCodes.error('storage.untested', details),
  countersOf: () => PORT_COUNTERS,
  measure: (attempt) => [{ ...accountOf(attempt, lacking('storage'), () => foundIn(attempt)), key: attempt.task.test }],
});
