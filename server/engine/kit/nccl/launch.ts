import { isPresent, unique } from '../../../../shared/collections.ts';
import { actualSizeBytes } from '../../../../shared/collectives.ts';
import type { NcclRank, NcclRow } from '../../../../shared/facts/nccl.ts';
import type { NcclLaunch } from '../../../../shared/facts/nccl-launch.ts';
import { wrongElements } from '../../../../shared/formats/nccl-tests.ts';
import { sum } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import type { Attempt } from '../../model/run.ts';
import type { NcclTask } from './task.ts';

/** Puts what nccl-tests printed into the worker's form, so that both engines are judged by the same code. */
export function asWorkerAttempt(attempt: Attempt<NcclTask>): Attempt<NcclTask> {
  const { task, results } = attempt;
  const { value, error } = results[0]?.facts.ncclLaunch ?? {};
  const launches = value?.launches ?? [];
  const last = launches.at(-1);
  const rankCount = sum(task.members.map(({ gpus }) => gpus.length));
  const flaw =
    error?.message ??
    (last
      ? launches.map((launch) => flawIn(launch, rankCount, task.members.length)).find(isPresent)
      : 'nothing was launched');
  if (flaw || !last) {
    // Any member may be the one that the launcher could not start on.
    const facts = { nccl: { error: { cause: 'failed' as const, message: flaw ?? '' } } };
    const cutShort = results.some(({ interruption }) => interruption);
    const interruption = cutShort ? { reason: 'cancelled' as const, message: 'cancelled' } : undefined;
    return {
      ...attempt,
      results: results.map((result) => ({ ...result, facts, interruption: result.interruption ?? interruption })),
    };
  }

  const collectives = unique(task.steps.map(({ collective }) => collective));
  const rows = task.steps.flatMap(({ collective, sizeBytes }): NcclRow[] => {
    const run = launches[collectives.indexOf(collective)]?.runs[0];
    // It prints sizes after rounding to the rank count, and sweeps by doubling.
    const row = run?.rows.findLast((each) => each.sizeBytes <= sizeBytes) ?? run?.rows[0];
    if (!run || !row || (run.status !== 'ok' && !wrongElements(run.rows))) return [];
    const judged = row === run.rows.at(-1);
    const wrongValues = judged ? Math.max(wrongElements(run.rows) ?? 0, run.outOfBounds ?? 0) : 0;
    const share = row.sizeBytes > 0 ? actualSizeBytes(collective, sizeBytes, rankCount) / row.sizeBytes : 1;
    return [
      {
        collective,
        sizeBytes,
        timeUs: row.outOfPlace.timeUs * share,
        p50Us: Number.NaN,
        p99Us: Number.NaN,
        wrongValues,
      },
    ];
  });
  const ending = last.timedOut ? 'timeout' : last.runs[0]?.status === 'ok' ? 'finished' : 'nccl-error';
  const message = last.timedOut
    ? 'nccl-tests did not finish by its deadline'
    : (last.runs[0]?.errors[0] ?? last.complaint);

  let nextRank = 0;
  return {
    ...attempt,
    results: results.map((result, index) => {
      const log = last.hostLogs[result.node.split('.')[0] ?? ''] ?? last.log;
      const ranks = (task.members[index]?.gpus ?? []).map(({ pciAddress }): NcclRank => {
        const rank = nextRank++;
        return {
          rank,
          pciAddress,
          ending,
          message,
          rows: rank === 0 ? rows : rows.map((row) => ({ ...row, wrongValues: 0 })),
          log,
        };
      });
      return { ...result, facts: { nccl: { value: { ranks } } } };
    }),
  };
}

/** What makes a launch no test of these nodes at all. */
function flawIn(
  { runs, hosts, exitCode, complaint, commandLine }: NcclLaunch,
  ranks: number,
  nodes: number,
): string | null {
  const [run] = runs;
  if (!run || run.ranks === 0)
    return `${commandLine.split(' ', 1)[0]} exited with ${exitCode} before nccl-tests began: ${complaint || 'it printed nothing'}`;
  if (runs.length > 1 || run.ranAlone)
    return "each process ran a test of its own: build nccl-tests with MPI=1, for this launcher's MPI";
  if (run.ranks !== ranks) return `nccl-tests ran ${plural(run.ranks, 'rank')}, not ${ranks}`;
  if (hosts !== nodes) return `nccl-tests ran on ${plural(hosts, 'host')}, not ${nodes}`;
  if (run.validation === false) return 'nccl-tests did not check its data';
  return run.status === 'truncated' && exitCode === 0 ? "nccl-tests' output stops short" : null;
}
