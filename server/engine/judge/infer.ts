import { groupBy, groupsOf, isPresent } from '../../../shared/collections.ts';
import { isRecord } from '../../../shared/formats/json.ts';
import { sum } from '../../../shared/stats.ts';
import { plural } from '../../../shared/text.ts';
import { boardSizeOf } from '../kit/gpu-board.ts';
import { awaitsPorts, leastGpus, rdmaHardware } from '../model/hardware.ts';
import type { Equipment } from '../model/layout.ts';
import type { Profile } from '../model/profile.ts';
import { isProvisional } from '../model/profile.ts';

// Where a profile leaves a node's links to the fleet: what most nodes of its model have, and never less than it has had.

const capacityOf = ({ ports, rateGbps }: Equipment) => (ports === null ? 0.5 : ports * (rateGbps ?? 1));
const modelOf = ({ deviceId, gpus }: Equipment) => `${deviceId} ${boardSizeOf(gpus)}`;

/** A node's old equipment counts until it has other GPUs, or links that carry more. */
export function mostOf(had: Equipment | undefined, now: Equipment | undefined): Equipment | undefined {
  if (!had || !now || had.deviceId !== now.deviceId) return now ?? had;
  const links = had.ports && !had.isShort && (now.isShort || capacityOf(had) > capacityOf(now)) ? had : now;
  return { ...links, gpus: Math.max(had.gpus, now.gpus), clique: now.clique ?? had.clique };
}

export const tallyOf = (all: readonly (Equipment | undefined)[]) =>
  groupsOf(
    all.filter(isPresent).map(({ clique: _, ...each }) => each),
    (each) => JSON.stringify(each),
  ).map((alike) => ({ equipment: alike[0], nodeCount: alike.length }));

/** Given the fleet, says what a node with some equipment should have. A tie goes to the larger. */
export function expectationsIn(fleet: readonly { equipment: Equipment; nodeCount: number }[]) {
  const usual = new Map(
    [...groupBy(fleet, ({ equipment }) => modelOf(equipment))].map(([model, alike]) => {
      const votesOf = (some: typeof alike) => sum(some.map(({ nodeCount }) => nodeCount));
      const commonest = (keyOf: (each: Equipment) => unknown, sizeOf: (each: Equipment) => number) =>
        groupsOf(alike, ({ equipment }) => keyOf(equipment)).sort(
          (a, b) => votesOf(b) - votesOf(a) || sizeOf(b[0].equipment) - sizeOf(a[0].equipment),
        )[0]?.[0].equipment;
      const links = commonest(({ ports, rateGbps }) => `${ports} ${rateGbps}`, capacityOf);
      const count = ({ gpus }: Equipment) => gpus;
      return [model, links && { ...links, gpus: commonest(count, count)?.gpus ?? 0, isAlone: votesOf(alike) < 2 }];
    }),
  );
  return (own: Equipment): Equipment => {
    const { isAlone = true, ...most } = usual.get(modelOf(own)) ?? { ...own, isAlone: true };
    if (isAlone && own.hasDoubtfulPort) return { ...own, ports: null, rateGbps: null };
    // Where most nodes cannot tell, one that can has more likely lost a port.
    const links = most.ports !== null && capacityOf(own) > capacityOf(most) ? own : most;
    return { ...links, gpus: Math.max(own.gpus, most.gpus) };
  };
}

const FROM_FLEET = 'Inferred: what most nodes of this model have, and no less than this node has had';

/** The profile, with what it leaves to the fleet filled in. A value that it holds already stays. */
export function withInferred(profile: Profile, expected: Equipment | undefined): Profile {
  const { inferred } = profile;
  if (!inferred || !expected) return profile;
  const { ports, rateGbps, names, rails } = rdmaHardware.of(profile);
  const found = {
    'gpus.minCount': Math.max(expected.gpus, leastGpus(profile)),
    'rdma.ports': ports ?? expected.ports,
    'rdma.rateGbps': rateGbps ?? (names || rails ? null : expected.rateGbps),
  };
  const filled = structuredClone(profile);
  for (const path of inferred.filter((each) => found[each] !== null)) {
    const [section = '', key = ''] = path.split('.');
    filled[section] = { ...(isRecord(filled[section]) && filled[section]), [key]: found[path] };
    filled.sources[path] = FROM_FLEET;
  }
  const railFloor = 'nccl.rails.minShare';
  if (expected.isHardToFill && awaitsPorts(profile) && profile.sources[railFloor] && !isProvisional(profile, railFloor))
    filled.provisional.push(railFloor);
  return filled;
}

/** In words, for reports. */
export function describeInferred(profile: Profile): string | undefined {
  const { ports, rateGbps } = rdmaHardware.of(profile);
  const says = (path: NonNullable<Profile['inferred']>[number]) => profile.inferred?.includes(path);
  const links = ports && `${plural(ports, 'fabric port')}${rateGbps ? ` of ${rateGbps} Gb/s` : ''}`;
  const parts = [
    says('gpus.minCount') && plural(leastGpus(profile), 'GPU'),
    says('rdma.ports')
      ? links || (ports === 0 && 'no fabric port')
      : says('rdma.rateGbps') && rateGbps && `${rateGbps} Gb/s a port`,
  ];
  return parts.filter(Boolean).join(' and ') || undefined;
}
