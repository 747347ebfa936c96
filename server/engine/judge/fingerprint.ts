import { isPresent } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import { physicalPortsOf } from '../kit/links.ts';

/** A part or its software, by a name that a person can read. */
export interface Component {
  name: string;
  value: string;
  isSoftware: boolean;
}

/** What a pass was earned on: each component's value, by its name. */
export type Fingerprint = Record<string, string>;

const PREFIXES = { gpu: 'GPU ', adapter: 'adapter ' };

export const holdsAny = (fingerprint: Fingerprint, kind: keyof typeof PREFIXES): boolean =>
  Object.keys(fingerprint).some((name) => name.startsWith(PREFIXES[kind]));

/** The PCI addresses at which it has had a GPU. */
export const gpuSlotsIn = (fingerprint: Fingerprint): string[] =>
  Object.keys(fingerprint).flatMap(
    (name) => (name.startsWith(PREFIXES.gpu) && /[\da-f]+:\w\w:\w\w\.\d/i.exec(name)?.[0]) || [],
  );

/** Unknowns are left out. */
export function componentsOf(facts: Facts): Component[] {
  const { gpus } = facts;
  const known = (isSoftware: boolean) => (name: string, value: string | null | undefined) =>
    isPresent(value) ? [{ name, value, isSoftware }] : [];
  const [hardware, software] = [known(false), known(true)];
  return [
    ...software('the GPU driver', gpus?.value?.driver),
    ...(gpus?.value?.gpus ?? []).flatMap(({ pciAddress, uuid, vbios }) => [
      ...hardware(`${PREFIXES.gpu}${pciAddress}`, uuid),
      ...software(`the VBIOS of GPU ${pciAddress}`, vbios),
    ]),
    ...physicalPortsOf(facts).flatMap(({ pciAddress, name, guid, firmware }) => [
      ...hardware(`${PREFIXES.adapter}${pciAddress ?? name}`, guid),
      ...software(`the firmware of adapter ${pciAddress ?? name}`, firmware),
    ]),
  ];
}

export const fingerprintWith = (before: Fingerprint, now: readonly Component[]): Fingerprint => ({
  ...before,
  ...Object.fromEntries(now.map(({ name, value }) => [name, value])),
});

/** What was replaced or upgraded. A part that is merely unseen is no change: whether it is missing is for a check to say. */
export function changesBetween(
  before: Fingerprint,
  now: readonly Component[],
): { text: string; isSoftware: boolean }[] {
  // The ports of one adapter share its name.
  return [...new Map(now.map((each) => [each.name, each])).values()]
    .filter(({ name, value }) => Object.hasOwn(before, name) && before[name] !== value)
    .map(({ name, value, isSoftware }) => ({ text: `${name} changed from ${before[name]} to ${value}`, isSoftware }));
}
