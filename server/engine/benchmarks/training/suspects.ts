import { append, groupBy } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { percentile, roundTo } from '../../../../shared/stats.ts';
import { gpuName } from '../../kit/parts.ts';
import { compareProducts } from '../../kit/products.ts';
import { CONFIRMATIONS } from '../../locate/symptom.ts';
import type { Cohort } from '../../model/check.ts';
import type { Measured } from '../../model/reading.ts';
import { oddReplicasIn, type Rank, ranksIn, type TrainingTask, trainingCodes } from './task.ts';

// What a rank's own figures hold against it: its compute, timed apart from its waiting, and its checksums.

/** Times the usual rank's compute. Ranks that wait lose some of their GPU to NCCL, and CPUs are shared with much else. */
const STRAGGLER = { onGpu: 1.25, onCpu: 1.5 };
const SHOWINGS = { 'training.rate': 3, 'training.wrong-data': CONFIRMATIONS['wrong-data'] };

interface Charge {
  id: string;
  rank: Rank;
  code: keyof typeof SHOWINGS;
  what: string;
  figures?: { observed: number; expected: number; unit: string };
}

export interface Suspects {
  guilty: Map<string, Finding>;
  /** Groups to run again, since a rank of their last attempt is in doubt. */
  again: Measured<TrainingTask>[];
  /** Nodes with a checksum that could be neither confirmed nor put down to them. */
  doubted: Map<string, string>;
}

export function suspectsIn(cohort: Cohort, usable: readonly Measured<TrainingTask>[]): Suspects {
  const finished = usable.filter(({ values }) => values.length > 0);
  function productOf({ node, pciAddress, forward: checksum, device, torch }: Rank) {
    const cpu = pciAddress ? '' : cohort.factsOf(node).host?.value?.cpu.model;
    return { node, pciAddress, checksum, recipe: `${device} ${cpu} ${torch}`, offReference: 0 };
  }
  const verdictOn = compareProducts(
    cohort,
    finished.flatMap(({ attempt }) => ranksIn(attempt).map(productOf)),
  );
  const charges: Charge[] = [];
  const doubted = new Map<string, string>();
  const attemptsOf = new Map<string, Measured<TrainingTask>[]>();

  for (const measured of finished) {
    const { id, attempt, nodes } = measured;
    for (const node of nodes) append(attemptsOf, node, measured);
    const ranks = ranksIn(attempt);
    // The faster of the two middle ones, so that of two ranks the slower stands out.
    const usualMs = percentile(
      ranks.map(({ computeMs }) => computeMs),
      0.49,
    );
    const odd = new Set(oddReplicasIn(ranks));
    for (const rank of ranks) {
      const { state, detail } = verdictOn(productOf(rank));
      const mostMs = roundTo(usualMs * (rank.pciAddress ? STRAGGLER.onGpu : STRAGGLER.onCpu), 1);
      const wrong =
        state === 'wrong'
          ? `gave a first forward pass unlike the others': ${detail}`
          : odd.has(rank) && 'ended with other weights than the other replicas';
      if (wrong) charges.push({ id, rank, code: 'training.wrong-data', what: wrong });
      else if (rank.computeMs > mostMs) {
        const observed = roundTo(rank.computeMs, 1);
        const what = `computes for ${observed} ms of each training step, and the others for ${roundTo(usualMs, 1)} ms, so they wait for it`;
        charges.push({ id, rank, code: 'training.rate', what, figures: { observed, expected: mostMs, unit: 'ms' } });
      }
      if (wrong || state === 'disputed') doubted.set(rank.node, `attempt ${id}: ${wrong || detail}`);
    }
  }

  const guilty = new Map<string, Finding>();
  const unconfirmed: Charge[] = [];
  for (const own of groupBy(charges, ({ rank, code }) => `${rank.node} ${rank.pciAddress} ${code}`).values()) {
    const last = own.at(-1);
    if (!last) continue;
    const { rank, code, what, figures } = last;
    const attempts = attemptsOf.get(rank.node) ?? [];
    const since = attempts.length - attempts.findIndex(({ id }) => id === own[0]?.id);
    // A rank that is slow in few of its attempts met some passing load.
    if (own.length < SHOWINGS[code] || (code === 'training.rate' && 2 * own.length <= since)) {
      if (attempts.at(-1)?.id === last.id && own.length < SHOWINGS[code]) unconfirmed.push(last);
      continue;
    }
    const gpu = cohort.factsOf(rank.node).gpus?.value?.gpus.find(({ pciAddress }) => pciAddress === rank.pciAddress);
    const part = gpu && gpuName(gpu);
    const evidence = own.map((each) => `attempt ${each.id}: it ${each.what}`);
    guilty.set(
      rank.node,
      trainingCodes.fail(code, {
        ...(part && { part }),
        ...figures,
        message: `${part ?? 'the node'} ${what}`,
        evidence,
      }),
    );
  }
  const ids = new Set(unconfirmed.flatMap(({ id, rank }) => (guilty.has(rank.node) ? [] : id)));
  return { guilty, doubted, again: finished.filter(({ id }) => ids.has(id)) };
}
