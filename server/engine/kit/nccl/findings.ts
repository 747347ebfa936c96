import type { NcclLog } from '../../../../shared/facts/nccl.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { defineCodes } from '../../model/outcome.ts';
import type { Profile } from '../../model/profile.ts';
import type { Measured } from '../../model/reading.ts';
import type { Place } from '../readings.ts';
import { requiresGpuDirect, requiresRdma } from './limits.ts';
import type { NcclTask } from './task.ts';

export const ncclCodes = defineCodes({
  'nccl.hang': {
    meaning: 'Collectives with this node never finish, while its partners finish with others',
    remedy:
      "Read the attempts' NCCL logs and the kernel log; check ACS, the firewall and the port's MTU, then reboot and retest.",
  },
  'nccl.error': {
    meaning: 'NCCL reports an error whenever this node takes part',
    remedy:
      "Read the first warning in the attempts' NCCL logs. On RoCE check the GID and MTU; for a memory error, the locked-memory limit.",
  },
  'nccl.wrong-data': {
    meaning: 'Collectives with this node return wrong values',
    remedy: 'Keep jobs off the node. Run `dcgmi diag -r 3`, and replace the GPU or adapter at fault.',
  },
  'nccl.transport': {
    meaning: 'NCCL fell back to TCP where the profile requires RDMA',
    remedy: 'Install libibverbs and its providers, check `ibv_devinfo`, and remove NCCL_IB_DISABLE or NCCL_NET=Socket.',
    ifShared: 'set-up',
  },
  'nccl.gpudirect': {
    meaning: 'NCCL copied through host memory in place of GPUDirect RDMA',
    remedy:
      'Load nvidia_peermem, or use the open driver with DMA-BUF, and remove any NCCL_NET_GDR_LEVEL that turns it off.',
    ifShared: 'set-up',
  },
  'nccl.worker': {
    meaning: 'The GPU worker, or nccl-tests, could not start or did not survive, so nothing was measured',
    remedy: 'Mend the cause that the message names, and run again.',
  },
});

export type PathFault = 'socket' | 'no-gpudirect';

/** What the members' own logs hold against them. No partner can cause these. */
export function pathFaultsIn(
  profile: Profile,
  { attempt, trouble, logs = [] }: Measured<NcclTask>,
): { node: string; fault: PathFault }[] {
  const onSocket = attempt.results.filter((_, index) =>
    logs[index]?.some((log) => (log.netTransports.length > 0 ? log.netTransports : log.networks).includes('Socket')),
  );
  if (onSocket.length > 0) return requiresRdma(profile) ? onSocket.map(({ node }) => ({ node, fault: 'socket' })) : [];
  // With all its GPUs, a node may send through a neighbour's port, so only a rail shows each GPU's own path.
  if (!requiresGpuDirect(profile) || trouble || attempt.task.rail === undefined) return [];
  return attempt.results
    .filter((_, index) => !attempt.task.members[index]?.isDetour && logs[index]?.some(({ gdrdma }) => !gdrdma))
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

const LACKS = { libibverbs: 'it could not load libibverbs', 'topology-file': 'it could not open its topology file' };

/** NCCL only logs these and goes on, so they explain a wrong path. */
export function withLack(finding: Finding, logs: readonly NcclLog[]): Finding {
  const [lack] = logs.flatMap(({ lacks = [] }) => lacks);
  return lack ? { ...finding, message: `${finding.message}; ${LACKS[lack]}` } : finding;
}
