import { z } from 'zod';
import { groupBy } from '../../../shared/collections.ts';
import { COLLECTIVES } from '../../../shared/collectives.ts';
import { outlierFloor } from '../../locate/outliers.ts';
import { concludeSolo, type SoloConclusion } from '../../locate/solo.ts';
import { defineLimits, type Profile } from '../../profiles/profile.ts';
import { type BenchReading, type Limit, peerFloor, readingOf, valuesOf } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';
import { collectiveFloors, collectiveLimits } from './limits.ts';
import { ncclHistoryOf } from './measurement.ts';

export const nodeLimits = defineLimits('nccl', { node: z.strictObject(collectiveLimits(COLLECTIVES)).prefault({}) });

export const nodeFloors = (profile: Profile): Limit[] =>
  collectiveFloors(profile, 'nccl.node.minBusbwGBps', nodeLimits.of(profile).node.minBusbwGBps);

/** NCCL over each node's own GPUs, against the profile and against nodes with the same GPUs. */
export function nodeAnalysisOf(cohort: Cohort): Map<string, SoloConclusion<BenchReading>> {
  const { profile } = cohort;
  const own = cohort.memo(ncclHistoryOf).usable.filter(({ attempt }) => attempt.stage === 'node');
  const byNode = groupBy(own, ({ nodes }) => nodes[0]);
  const gpusOf = (node: string) => cohort.factsOf(node).gpus?.value?.gpus ?? [];
  const conclusions = new Map<string, SoloConclusion<BenchReading>>();

  for (const alike of groupBy(cohort.nodes, (node) =>
    gpusOf(node)
      .map(({ model }) => model)
      .join(),
  ).values()) {
    const firsts = alike.flatMap((node) => byNode.get(node)?.[0] ?? []);
    const floors = [
      ...nodeFloors(profile),
      ...COLLECTIVES.map((collective) => peerFloor(collective, outlierFloor(valuesOf(firsts, collective)))),
    ];
    for (const node of alike) {
      // A collective of one rank is only a copy, and has no bus bandwidth to judge.
      const readings = (byNode.get(node) ?? []).map((each) => readingOf(each, gpusOf(node).length > 1 ? floors : []));
      conclusions.set(node, concludeSolo(readings));
    }
  }
  return conclusions;
}
