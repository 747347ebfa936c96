import { unique } from '../../shared/collections.ts';
import type { Problem } from '../../shared/yaml-file.ts';
import { MIN_NODES_A_GROUP } from '../engine/benchmarks/nccl-all-nodes/groups.ts';
import { allNodesLimits } from '../engine/benchmarks/nccl-all-nodes/index.ts';
import { trainingLimits } from '../engine/benchmarks/training/task.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { awaitsPorts, gpuHardware, needsGpus, needsRdma, rdmaHardware } from '../engine/model/hardware.ts';
import { type Limits, limitAt, type Profile } from '../engine/model/profile.ts';

const sectionsOn = (hardware: Limits['hardware']) =>
  unique(
    CATALOGUE.checks.flatMap(({ limits }) =>
      limits.flatMap((each) => (each.hardware === hardware ? each.section : [])),
    ),
  );
const SHARES_OF_LINE_RATE = ['nccl.rails.minShare', 'nccl.allNodes.minShare'];

/** Limits that mean nothing without some hardware, and the key that states how much of it there is. */
export const DEPENDENT_LIMITS = [
  { count: 'gpus.count', isThere: needsGpus, paths: sectionsOn('gpus') },
  {
    count: 'rdma.ports',
    isThere: (profile: Profile) => needsRdma(profile) || profile.inferred?.includes('rdma.ports'),
    paths: [...sectionsOn('rdma'), ...SHARES_OF_LINE_RATE],
  },
];

/** The benchmarks are laid out by these, so a node that differs cannot be tested with a mere warning. */
const ALWAYS_FIRM = [
  'gpus.count',
  'gpus.minCount',
  'gpus.model',
  'rdma.ports',
  'rdma.rateGbps',
  'rdma.linkLayer',
  'rdma.partitionKey',
];

/** What the schema cannot see: above all, limits that would never be judged. */
export function contradictionsIn(profile: Profile): Problem[] {
  const problems: Problem[] = [];
  const refuse = (path: PropertyKey[], message: string) => problems.push({ path, message });

  for (const { count, paths } of DEPENDENT_LIMITS.filter(({ isThere }) => !isThere(profile))) {
    for (const path of paths) {
      const limit = limitAt(profile, path);
      const stated =
        typeof limit === 'object' && limit
          ? Object.keys(limit).some((key) => `${path}.${key}` !== count)
          : limit !== undefined;
      if (stated) refuse(path.split('.'), `this would never be judged: state ${count}, above 0, or leave it out`);
    }
  }
  const gpus = gpuHardware.of(profile);
  if (gpus.count !== undefined && gpus.count < (gpus.minCount ?? 0)) refuse(['gpus', 'count'], 'it is below minCount');
  const leastRanks = MIN_NODES_A_GROUP * (gpus.count ?? 1);
  if ((allNodesLimits.of(profile).allNodes.maxRanks ?? Infinity) < leastRanks)
    refuse(
      ['nccl', 'allNodes', 'maxRanks'],
      `a group needs room for ${MIN_NODES_A_GROUP} nodes: at least ${leastRanks}`,
    );

  const { model = 'tiny', shard } = trainingLimits.of(profile);
  if (!needsGpus(profile) && (model !== 'tiny' || shard))
    refuse(['training', shard ? 'shard' : 'model'], 'without GPUs, only tiny trains, and only under DDP');

  const { ports, rails, names } = rdmaHardware.of(profile);
  if (rails && rails.length !== (ports ?? rails.length))
    refuse(['rdma', 'rails'], `it maps ${rails.length} rails, but rdma.ports is ${ports}`);
  if (rails && new Set(rails.map(({ port }) => port)).size < rails.length)
    refuse(
      ['rdma', 'rails'],
      'each rail needs a port of its own; for a port that several GPUs use, list them: gpu: [0, 1]',
    );
  if (names && awaitsPorts(profile)) refuse(['rdma', 'names'], 'state rdma.ports too, so that a missing one is seen');

  for (const [index, path] of profile.provisional.entries()) {
    const firm = ALWAYS_FIRM.find((each) => `${each}.`.startsWith(`${path}.`) && limitAt(profile, each) !== undefined);
    if (firm) refuse(['provisional', index], `${firm} cannot be provisional`);
    if (limitAt(profile, path) === undefined) refuse(['provisional', index], `there is no limit ${path}`);
  }
  return problems;
}
