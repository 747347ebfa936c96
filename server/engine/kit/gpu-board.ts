import { isPresent, largestGroup, unique } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import { byPciAddress } from '../../../shared/pci.ts';

export function gpuAddressesOf({ pci, gpus }: Facts): string[] {
  const onBus = pci?.value?.devices.filter(({ role }) => role === 'gpu').map(({ address }) => address) ?? [];
  const driven = gpus?.value?.gpus.map(({ pciAddress }) => pciAddress).filter(isPresent) ?? [];
  return unique([...onBus, ...driven]).sort(byPciAddress);
}

/** The bus shows them even when the driver is dead. */
export function gpuDeviceIdsOf({ pci, gpus }: Facts): string[] {
  const onBus = pci?.value?.devices.filter(({ role }) => role === 'gpu').map(({ deviceId }) => deviceId) ?? [];
  return [...(gpus?.value?.gpus.map(({ pciDeviceId }) => pciDeviceId) ?? []), ...onBus].filter(isPresent);
}

export const hasNvswitches = ({ pci }: Facts): boolean =>
  pci?.value?.devices.some(({ role }) => role === 'nvswitch') ?? false;

/** On newer baseboards the switches are not PCI devices, and this is the only sign of them. */
export const reportsFabric = ({ gpus }: Facts): boolean =>
  gpus?.value?.gpus.some(({ fabric }) => fabric.state) ?? false;

/** A virtual machine that was given part of a baseboard, and none of its switches. */
export function isSlice(facts: Facts): boolean {
  const gpus = facts.gpus?.value?.gpus ?? [];
  return (
    [1, 2, 4].includes(gpus.length) &&
    gpuAddressesOf(facts).length <= gpus.length &&
    gpus.every((gpu) => gpu.passedThrough) &&
    !hasNvswitches(facts) &&
    !cliqueOf(facts)
  );
}

export const isNvswitchBoard = (facts: Facts): boolean =>
  hasNvswitches(facts) || (reportsFabric(facts) && gpuAddressesOf(facts).length > 2 && !isSlice(facts));

export const cliqueOf = ({ gpus }: Facts): string | null =>
  largestGroup((gpus?.value?.gpus ?? []).map(({ fabric }) => fabric.clique).filter(isPresent), String)[0] ?? null;

/** The size of the board that this many GPUs are left of. */
export const boardSizeOf = (gpuCount: number): number => 2 ** Math.ceil(Math.log2(gpuCount));
