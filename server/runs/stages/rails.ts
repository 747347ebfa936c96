import { byPciAddress } from '../../../shared/pci.ts';
import type { Cohort } from '../../judge/check.ts';
import type { NcclMember } from '../../judge/evidence.ts';
import { ncclLanesOf, railLimits } from '../../judge/nccl/rail-analysis.ts';
import { railsOf } from '../../judge/rails.ts';
import { bytesOf } from '../../profiles/profile.ts';
import type { LaneGroup } from './lanes.ts';
import { ncclTask, wholeNode } from './nccl-tasks.ts';

/** Ring puts every byte on the wire; fewer channels cannot fill a port; and NVLink between nodes would bypass it. */
const RAIL_SETTINGS = { NCCL_ALGO: 'Ring', NCCL_MIN_NCHANNELS: '8', NCCL_MNNVL_ENABLE: '0' };

/** An all-reduce between two nodes, on one GPU and one port of each. */
export function ncclRails(cohort: Cohort): LaneGroup[] {
  const steps = [{ collective: 'all_reduce' as const, sizeBytes: bytesOf(railLimits.of(cohort.profile).rails.size) }];
  return [
    {
      lanes: cohort.memo(ncclLanesOf),
      attempts: cohort.attempts.filter(({ task }) => task.kind === 'nccl'),
      taskFor({ pair, ...placement }) {
        const members = pair.map((node) => railMember(cohort, node, placement.rail));
        return { ...ncclTask(cohort, members, steps, RAIL_SETTINGS), ...placement };
      },
    },
  ];
}

function railMember(cohort: Cohort, node: string, rail: number): NcclMember {
  const { gpus } = wholeNode(cohort, node);
  const own = cohort.memo(railsOf).get(node)?.[rail];
  const addresses = gpus.map(({ pciAddress }) => pciAddress).sort(byPciAddress);
  const gpuIndex = Math.max(0, addresses.indexOf(own?.port ? (own.gpuAddress ?? '') : ''));
  return {
    node,
    gpus: gpus.filter(({ pciAddress }) => pciAddress === addresses[gpuIndex]),
    ports: own?.port ? [own.port.name] : [],
    gpuIndex,
  };
}
