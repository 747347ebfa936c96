import { cachedBy } from '../../../shared/collections.ts';
import { bandwidths, type Collective } from '../../../shared/collectives.ts';
import { required } from '../../../shared/errors.ts';
import type { NcclRank } from '../../../shared/facts/nccl.ts';
import { mean, roundTo, sum } from '../../../shared/stats.ts';
import { plural } from '../../../shared/text.ts';
import { formatSize } from '../../../shared/units.ts';
import { type Metric, measuredAs, type Value } from '../../engine/model/metric.ts';
import {
  type History,
  type Hitch,
  historyOf,
  hitchOf,
  type Measured,
  troubleOf,
  wasCancelled,
} from '../bench/history.ts';
import type { Cohort } from '../check.ts';
import {
  type Attempt,
  attemptId,
  type MemberResult,
  type NcclMember,
  type NcclStep,
  type NcclTask,
} from '../evidence.ts';
import { ncclCodes } from './codes.ts';
import { asWorkerAttempt } from './launch.ts';

export interface Figure extends NcclStep {
  timeUs: number;
  algbwGBps: number;
  busbwGBps: number;
  p50Us: number;
  p99Us: number;
}

export interface Measurement extends Measured {
  attempt: Attempt<NcclTask>;
  figures: Figure[];
}

/** Of the smallest all-reduce. */
export const P99: Metric = { figure: 'p99', label: 'the p99', unit: 'us', better: 'less' };
const busbwOf = (collective: Collective): Metric => ({
  figure: collective,
  label: collective,
  unit: 'GB/s',
  better: 'more',
});

export const isNcclAttempt = (attempt: Attempt): attempt is Attempt<NcclTask> => attempt.task.kind === 'nccl';

export const ranksOf = (result: MemberResult | undefined): NcclRank[] => result?.facts.nccl?.value?.ranks ?? [];

/** Joins the ranks' reports into one account of an attempt. Every later round asks again, and an attempt never changes. */
export const measure = cachedBy((attempt: Attempt<NcclTask>): Measurement => {
  if (attempt.task.engine !== 'nccl-tests') return measureAnew(attempt);
  const commandLines = attempt.results[0]?.facts.ncclLaunch?.value?.launches.map(({ commandLine }) => commandLine);
  return { ...measureAnew(asWorkerAttempt(attempt)), commandLines };
});

function measureAnew(attempt: Attempt<NcclTask>): Measurement {
  const { task, results } = attempt;
  const ranks = results.flatMap(ranksOf);
  const trouble = troubleIn(ranks);
  const hitches = results.flatMap((result, index) =>
    hitchOf(
      result,
      () =>
        result.facts.nccl?.error?.message ?? flawIn(task, required(task.members[index], 'the member'), ranksOf(result)),
    ),
  );
  const whole = task.members.every((_, index) => ranksOf(results[index]).length > 0);
  const finished = whole && ranks.every(({ ending }) => ending === 'finished');
  const cancelled = wasCancelled(attempt);
  // Ranks that stopped with no cause to be seen anywhere: this bounds the retries.
  if (hitches.length === 0 && !cancelled && !trouble && !finished) {
    hitches.push(
      ...task.members.map(({ node }): Hitch => ({ node, kind: 'tool', message: 'the benchmark stopped early' })),
    );
  }
  // Wrong values come from a collective that finished, whatever happened to the workers after it.
  const usable = (hitches.length === 0 && !cancelled) || trouble?.symptom === 'wrong-data';
  const figures = hitches.length === 0 && finished ? task.steps.map((step, index) => figureOf(step, index, ranks)) : [];
  return {
    id: attemptId(attempt),
    attempt,
    nodes: task.members.map(({ node }) => node),
    usable,
    hitches,
    trouble,
    figures,
    values: valuesIn(figures),
  };
}

/** As nccl-tests does, from the mean of the ranks' times. The percentiles are those of the slowest rank. */
function figureOf(step: NcclStep, index: number, ranks: NcclRank[]): Figure {
  const rows = ranks.flatMap(({ rows }) => rows[index] ?? []);
  const timeUs = mean(rows.map((row) => row.timeUs));
  const { algbwGBps, busbwGBps } = bandwidths(step.collective, step.sizeBytes, ranks.length, timeUs);
  return {
    ...step,
    timeUs: roundTo(timeUs, 2),
    algbwGBps: Number(algbwGBps.toPrecision(5)),
    busbwGBps: Number(busbwGBps.toPrecision(5)),
    p50Us: Math.max(...rows.map((row) => row.p50Us)),
    p99Us: Math.max(...rows.map((row) => row.p99Us)),
  };
}

/** Floors hold at each collective's largest size. */
function valuesIn(figures: Figure[]): Value[] {
  const labelOf = ({ collective, sizeBytes }: Figure) => `${collective} of ${formatSize(sizeBytes)}`;
  const largest = [...new Map(figures.map((figure) => [figure.collective, figure])).values()];
  // nccl-tests times no single operation.
  const smallest = figures.find(({ collective, p99Us }) => collective === 'all_reduce' && !Number.isNaN(p99Us));
  return [
    ...largest.map((figure) => measuredAs(busbwOf(figure.collective), figure.busbwGBps, labelOf(figure))),
    ...(smallest ? [measuredAs(P99, smallest.p99Us, `${P99.label} of ${labelOf(smallest)}`)] : []),
  ];
}

export const ncclHistoryOf = (cohort: Cohort): History<Measurement> =>
  historyOf(
    cohort.attempts
      .filter(isNcclAttempt)
      .filter(({ stage }) => stage !== 'burn-in')
      .map(measure),
    (details) => ncclCodes.error('nccl.worker', details),
  );

function troubleIn(ranks: NcclRank[]): Measurement['trouble'] {
  const wrong = sum(ranks.flatMap(({ rows }) => rows.map((row) => row.wrongValues)));
  if (wrong > 0) return { symptom: 'wrong-data', detail: plural(wrong, 'wrong value') };
  // At the deadline the first rank to be killed makes the others report errors, so a timeout comes first.
  const hung = ranks.find(({ ending }) => ending === 'timeout');
  if (hung) return troubleOf('hang', hung.message ?? 'no progress');
  const broken = ranks.find(({ ending }) => ending === 'nccl-error');
  return broken ? troubleOf('error', [broken.message, broken.log.warnings[0]].filter(Boolean).join(': ')) : null;
}

function flawIn(task: NcclTask, member: NcclMember, ranks: NcclRank[]): string | null {
  if (ranks.length !== member.gpus.length)
    return `${ranks.length} of its ${plural(member.gpus.length, 'rank')} reported`;
  const stopped = ranks.find(({ ending }) => ending === 'died' || ending === 'local-error');
  if (stopped) return `GPU ${stopped.pciAddress}: ${stopped.message}`;
  if (ranks.some(({ ending }) => ending !== 'finished')) return null;

  const isComplete = ({ rows }: NcclRank) =>
    task.steps.every((step, i) => rows[i]?.collective === step.collective && rows[i].sizeBytes === step.sizeBytes);
  if (!ranks.every(isComplete)) return 'a rank finished without reporting every size';
  if (task.members.length === 1) return null;

  const transports = ranks.flatMap(({ log }) => log.netTransports);
  // Ranks of one NVLink domain need no network, but a rail's pair is set up so that it must.
  if (task.rail !== undefined && transports.length === 0) return "NCCL's log shows no data crossing the network";
  // With Data Direct, NCCL calls mlx5_0 mlx5_0_dma. A fall back to TCP is judged as such, not as a hitch.
  const opened = ranks.flatMap(({ log }) => log.ports ?? []).map((port) => port.replace('_dma:', ':'));
  const unused = member.ports.find((port) => !opened.includes(port));
  return unused && transports.length > 0 && !transports.includes('Socket')
    ? `NCCL's log does not show the port ${unused} in use`
    : null;
}
