import { isPresent } from '../../../../shared/collections.ts';
import { bandwidths, COLLECTIVES, type Collective } from '../../../../shared/collectives.ts';
import { required } from '../../../../shared/errors.ts';
import type { NcclRank } from '../../../../shared/facts/nccl.ts';
import { JOB_ERRORS, jobErrorIn, precedenceOf } from '../../../../shared/job-errors.ts';
import { mean, roundTo, sum } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import { formatSize } from '../../../../shared/units.ts';
import { type Metric, measuredAs, type Value } from '../../model/metric.ts';
import type { Measured, NodeError, SizeRow } from '../../model/reading.ts';
import { type Attempt, attemptId, type MemberResult, wasCancelled } from '../../model/run.ts';
import { errorOn, troubleOf } from '../attempts.ts';
import { asWorkerAttempt } from './launch.ts';
import type { NcclMember, NcclStep, NcclTask } from './task.ts';

/** Of the smallest all-reduce. */
export const P99: Metric = {
  figure: 'p99',
  label: 'the p99',
  unit: 'us',
  better: 'less',
  series: {
    name: 'gpugate_collective_p99_seconds',
    help: 'The last p99 time of the smallest all-reduce that was run.',
  },
};
const busbwOf = (collective: Collective): Metric => ({
  figure: collective,
  label: collective,
  unit: 'GB/s',
  better: 'more',
});

export const NCCL_METRICS = [...COLLECTIVES.map(busbwOf), P99];

export const ranksOf = (result: MemberResult | undefined): NcclRank[] => result?.facts.nccl?.value?.ranks ?? [];

/** Only where its log says so. */
export const lacksNvls = ({ logs = [] }: Measured): boolean =>
  logs.some((own) => own.some(({ nvlsChannels }) => nvlsChannels === 0));

/** Whether most first attempts had NVLS. A node that lacks it among those is suspect, and keeps their floor. */
export const mostHaveNvls = (firsts: readonly Measured[]): boolean =>
  firsts.filter(lacksNvls).length <= firsts.length / 2;

/** Joins the ranks' reports into one account of an attempt. */
export function measureNccl(attempt: Attempt<NcclTask>): Measured<NcclTask> {
  if (attempt.task.engine !== 'nccl-tests') return measureRanks(attempt);
  const commandLines = attempt.results[0]?.facts.ncclLaunch?.value?.launches.map(({ commandLine }) => commandLine);
  return { ...measureRanks(asWorkerAttempt(attempt)), launch: { commandLines } };
}

function measureRanks(attempt: Attempt<NcclTask>): Measured<NcclTask> {
  const { task, results } = attempt;
  const ranks = results.flatMap(ranksOf);
  const trouble = troubleIn(ranks);
  const errors = results.flatMap((result, index) =>
    errorOn(
      result,
      () => result.facts.nccl?.error?.message ?? flawIn(task, required(task.members[index], 'the member'), result),
    ),
  );
  const whole = task.members.every((_, index) => ranksOf(results[index]).length > 0);
  const finished = whole && ranks.every(({ ending }) => ending === 'finished');
  const cancelled = wasCancelled(attempt);
  // Ranks that stopped with no cause to be seen anywhere: this bounds the retries.
  if (errors.length === 0 && !cancelled && !trouble && !finished) {
    errors.push(
      ...task.members.map(({ node }): NodeError => ({ node, kind: 'tool', message: 'the benchmark stopped early' })),
    );
  }
  // Wrong values come from a collective that finished, whatever happened to the workers after it.
  const usable = (errors.length === 0 && !cancelled) || trouble?.symptom === 'wrong-data';
  const sizes = errors.length === 0 && finished ? task.steps.map((step, index) => rowOf(step, index, ranks)) : [];
  return {
    id: attemptId(attempt),
    attempt,
    nodes: task.members.map(({ node }) => node),
    usable,
    errors,
    trouble,
    sizes,
    logs: results.map((result) => ranksOf(result).map(({ log }) => log)),
    values: valuesIn(sizes, ranks.length),
  };
}

/** As nccl-tests does, from the mean of the ranks' times. The percentiles are those of the slowest rank. */
function rowOf(step: NcclStep, index: number, ranks: NcclRank[]): SizeRow {
  const rows = ranks.flatMap(({ rows }) => rows[index] ?? []);
  const timeUs = mean(rows.map((row) => row.timeUs));
  const { algbwGBps, busbwGBps } = bandwidths(step.collective, step.sizeBytes, ranks.length, timeUs);
  return {
    collective: step.collective,
    sizeBytes: step.sizeBytes,
    timeUs: roundTo(timeUs, 2),
    algbwGBps: Number(algbwGBps.toPrecision(5)),
    // One rank only copies within its GPU, which the formulas of broadcast, reduce and sendrecv would count as a bus.
    busbwGBps: ranks.length > 1 ? Number(busbwGBps.toPrecision(5)) : 0,
    p50Us: Math.max(...rows.map((row) => row.p50Us)),
    p99Us: Math.max(...rows.map((row) => row.p99Us)),
  };
}

/** Floors hold at each collective's largest size. */
function valuesIn(figures: SizeRow[], rankCount: number): Value[] {
  const labelOf = ({ collective, sizeBytes }: SizeRow) => `${collective} of ${formatSize(sizeBytes)}`;
  const largest = [...new Map(figures.map((figure) => [figure.collective, figure])).values()];
  // nccl-tests times no single operation.
  const smallest = figures.find(({ collective, p99Us }) => collective === 'all_reduce' && !Number.isNaN(p99Us));
  return [
    ...(rankCount > 1 ? largest : []).map((figure) =>
      measuredAs(busbwOf(figure.collective), figure.busbwGBps, labelOf(figure)),
    ),
    ...(smallest ? [measuredAs(P99, smallest.p99Us, `${P99.label} of ${labelOf(smallest)}`)] : []),
  ];
}

function troubleIn(ranks: NcclRank[]): Measured['trouble'] {
  const wrong = sum(ranks.flatMap(({ rows }) => rows.map((row) => row.wrongValues)));
  if (wrong > 0) return { symptom: 'wrong-data', detail: plural(wrong, 'wrong value') };
  // At the deadline the first rank to be killed makes the others report errors, so a timeout comes first.
  const hung = ranks.find(({ ending }) => ending === 'timeout');
  if (hung) return troubleOf('hang', hung.message ?? 'no progress');
  const broken = ranks.find(({ ending }) => ending === 'nccl-error');
  if (!broken) return null;
  const { warnings } = broken.log;
  const known = warnings.flatMap((warning) =>
    [jobErrorIn(`NCCL WARN ${warning}`)].filter(isPresent).map((id) => ({ id, warning })),
  );
  const [gravest] = known.sort((a, b) => precedenceOf(a.id) - precedenceOf(b.id));
  const trouble = troubleOf('error', [broken.message, gravest?.warning ?? warnings[0]].filter(Boolean).join(': '));
  return trouble && gravest && JOB_ERRORS[gravest.id].origin === 'node'
    ? { ...trouble, remedy: JOB_ERRORS[gravest.id].remedy }
    : trouble;
}

function flawIn(task: NcclTask, member: NcclMember, result: MemberResult): string | null {
  const ranks = ranksOf(result);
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
  if (task.overNvlink && (transports.length > 0 || !ranks.some(({ log }) => log.mnnvl)))
    return "NCCL's log does not show its data going over NVLink alone";
  // A fall back to TCP is judged as such, not as an error of our tooling.
  if (transports.length === 0 || transports.includes('Socket')) return null;
  // With Data Direct, NCCL calls mlx5_0 mlx5_0_dma.
  const opened = ranks.flatMap(({ log }) => log.ports ?? []).map((port) => port.replace('_dma:', ':'));
  // Other plugins, such as EFA's, name no port. Each end of a pair sends its whole buffer each time.
  const largestBytes = Math.max(...task.steps.map(({ sizeBytes }) => sizeBytes));
  const leastBytes = (largestBytes * (task.rail === undefined ? 1 / member.ports.length : task.iterations)) / 2;
  const sentBytes = result.facts.nccl?.value?.sentBytes ?? {};
  const unused = member.ports.find(
    (port) => !opened.includes(port) && (opened.length > 0 || (sentBytes[port] ?? 0) < leastBytes),
  );
  return unused ? `neither NCCL's log nor its own counter shows the port ${unused} in use` : null;
}
