import { unjudged, unreadable } from '../kit/codes.ts';
import { type ActivePort, eachActivePort } from '../kit/parts.ts';
import { routableGidsOf } from '../kit/roce.ts';
import { defineCheck } from '../model/check.ts';
import { FULL_MEMBER, needsRdma, partitionLimits } from '../model/hardware.ts';
import { defineCodes, type MaybeFinding } from '../model/outcome.ts';

const codes = defineCodes({
  'rdma.partition': {
    meaning:
      "An InfiniBand port is not a full member of the profile's partition, or of any. Limited members cannot reach each other",
    remedy: "Add the port's GUID as a full member in the subnet manager's partitions.conf.",
  },
  'rdma.gid': {
    meaning: 'A RoCE port has no RoCE v2 GID, or only a link-local one',
    remedy:
      'Give its interface an IP address. The index is not always 3: leave NCCL_IB_GID_INDEX unset on NCCL 2.21 and later.',
  },
});

const hex = (key: number) => `0x${key.toString(16).padStart(4, '0')}`;

export const rdmaAddress = defineCheck({
  id: 'rdma.address',
  summary: 'Each fabric port is in its partition on InfiniBand, and has a RoCE v2 GID on Ethernet.',
  needs: ['rdma'],
  inspects: [],
  dependsOn: [],
  limits: [partitionLimits],
  codes: [codes],
  requiredBy: needsRdma,
  judge: ({ node, profile, cohort }) =>
    eachActivePort(cohort, node, (active) => {
      if (active.port.linkLayer !== 'Ethernet') return judgePkeys(active, partitionLimits.of(profile).partitionKey);
      const gids = judgeGids(active);
      const stated = unjudged(profile, 'rdma.partitionKey', 'the fabric is not InfiniBand', 'warn');
      return stated ? [stated, ...(typeof gids === 'string' ? [] : gids)] : gids;
    }),
});

function judgePkeys({ port: { name, pkeys }, place }: ActivePort, wanted?: number): MaybeFinding[] | string {
  if (pkeys === null)
    return wanted ? [unreadable(`the partition keys of ${name}`)] : 'its partition keys cannot be read';
  if (wanted ? pkeys.includes(wanted | FULL_MEMBER) : pkeys.some((key) => key & FULL_MEMBER)) return [];
  const observed = pkeys.map(hex).join(', ') || 'none';
  const expected = hex((wanted ?? 0xffff) | FULL_MEMBER);
  const message = `${name} is not a full member of ${wanted ? `partition ${expected}` : 'any partition'}; its keys are ${observed}`;
  return [codes.fail('rdma.partition', { ...place, observed, expected, message })];
}

function judgeGids({ port, place }: ActivePort): MaybeFinding[] | string {
  if (port.gids === null || port.gids.some(({ type }) => type === null)) return 'its GIDs cannot be read';
  if (routableGidsOf(port).length > 0) return [];
  // A link-local one still serves two nodes on one cable.
  return port.gids.some(({ type }) => type === 'RoCE v2')
    ? [codes.warn('rdma.gid', { ...place, message: `${port.name} has only a link-local GID` })]
    : [codes.fail('rdma.gid', { ...place, message: `${port.name} has no RoCE v2 GID` })];
}
