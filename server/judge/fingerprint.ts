import type { Facts } from '../../shared/facts/index.ts';

/** What a pass was earned on: each part and its software, by a name that a person can read. Unknowns are left out. */
export type Fingerprint = Record<string, string>;

export function fingerprintOf(facts: Facts): Fingerprint {
  const entries: [string, string | null | undefined][] = [['the GPU driver', facts.gpus?.value?.driver]];
  for (const { pciAddress, uuid, vbios } of facts.gpus?.value?.gpus ?? []) {
    entries.push([`GPU ${pciAddress}`, uuid], [`the VBIOS of GPU ${pciAddress}`, vbios]);
  }
  for (const { pciAddress, name, guid, firmware } of facts.rdma?.value?.ports ?? []) {
    entries.push([`adapter ${pciAddress ?? name}`, guid], [`the firmware of adapter ${pciAddress ?? name}`, firmware]);
  }
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => typeof entry[1] === 'string'));
}

export interface Change {
  text: string;
  isSoftware: boolean;
}

const SOFTWARE = /^the (GPU driver|VBIOS|firmware)\b/;

/** What was replaced or upgraded. A part that is merely unseen is no change: whether it is missing is for a check to say. */
export function changesBetween(before: Fingerprint, now: Fingerprint): Change[] {
  return Object.entries(now)
    .filter(([part, value]) => Object.hasOwn(before, part) && before[part] !== value)
    .map(([part, value]) => ({
      text: `${part} changed from ${before[part]} to ${value}`,
      isSoftware: SOFTWARE.test(part),
    }));
}
