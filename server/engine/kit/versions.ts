import { isPresent, unique } from '../../../shared/collections.ts';
import type { Cohort } from '../model/check.ts';
import { fabricPortsOf } from './parts.ts';

export const SOFTWARE = {
  driver: 'the GPU driver',
  cuda: "the driver's CUDA",
  nccl: 'NCCL',
  vbios: 'the VBIOS',
  firmware: "the fabric adapters' firmware",
  os: 'the OS',
  kernel: 'the kernel',
  bios: 'the BIOS',
};
export type Software = keyof typeof SOFTWARE;
export const SOFTWARE_KEYS = Object.keys(SOFTWARE) as Software[];

/** The distinct versions of each on the node: none where it is unknown, and several where its parts differ. */
export function versionsOf(cohort: Cohort, node: string): Record<Software, string[]> {
  const { gpus, host, ncclSetup } = cohort.factsOf(node);
  const known = (...versions: (string | null | undefined)[]) => unique(versions.filter(isPresent)).sort();
  return {
    driver: known(gpus?.value?.driver),
    cuda: known(gpus?.value?.cuda),
    nccl: known(ncclSetup?.value?.version),
    vbios: known(...(gpus?.value?.gpus.map(({ vbios }) => vbios) ?? [])),
    firmware: known(...fabricPortsOf(cohort, node).map(({ firmware }) => firmware)),
    os: known(host?.value?.os),
    kernel: known(host?.value?.kernel),
    bios: known(host?.value?.bios),
  };
}
