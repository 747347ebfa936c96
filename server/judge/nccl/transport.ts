import type { Finding } from '../../../shared/finding.ts';
import type { Profile } from '../../profiles/profile.ts';
import type { Place } from '../bench/lane-outcomes.ts';
import { ncclCodes } from './codes.ts';
import { requiresGpuDirect, requiresRdma } from './limits.ts';
import { type Measurement, ranksOf } from './measurement.ts';

export type PathFault = 'socket' | 'no-gpudirect';

/** What the members' own logs hold against them. No partner can cause these. */
export function pathFaultsIn(
  profile: Profile,
  { attempt, trouble }: Measurement,
): { node: string; fault: PathFault }[] {
  const onSocket = attempt.results.filter((result) =>
    ranksOf(result).some(({ log }) =>
      (log.netTransports.length > 0 ? log.netTransports : log.networks).includes('Socket'),
    ),
  );
  if (onSocket.length > 0) return requiresRdma(profile) ? onSocket.map(({ node }) => ({ node, fault: 'socket' })) : [];
  // With all its GPUs, a node may send through a neighbour's port, so only a rail shows each GPU's own path.
  if (!requiresGpuDirect(profile) || trouble || attempt.task.rail === undefined) return [];
  return attempt.results
    .filter((result) => ranksOf(result).some(({ log }) => !log.gdrdma))
    .map(({ node }) => ({ node, fault: 'no-gpudirect' }));
}

export function transportFinding(attemptIds: readonly string[], place: Place = {}): Finding {
  return ncclCodes.fail('nccl.transport', {
    ...place,
    observed: 'Socket',
    expected: 'RDMA',
    message: `NCCL used its Socket transport${place.part ? ` in place of ${place.part}` : ''}, and the profile requires RDMA`,
    evidence: attemptIds.map((id) => `attempt ${id}: NCCL's log shows NET/Socket`),
  });
}
