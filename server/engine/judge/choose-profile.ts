import { isPresent } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import { needsGpus } from '../model/hardware.ts';
import { GENERIC_PROFILE, NO_PROFILE, type Profile } from '../model/profile.ts';
import type { Candidate } from '../model/run.ts';

/** For a run that names no profile. A node keeps the site's own, and losing hardware never lowers its limits. */
export function chooseProfile(facts: Facts, candidates: readonly Candidate[], former?: Profile): Profile {
  const byHardware = profileFor(facts, candidates);
  if (!former || !byHardware) return former ?? byHardware ?? NO_PROFILE;
  if (!needsGpus(former)) return byHardware;
  const formerIsBuiltIn = candidates.some(({ profile }) => profile === former);
  return formerIsBuiltIn && byHardware.name !== GENERIC_PROFILE ? byHardware : former;
}

/** Chooses by the GPUs' model and never by how many there are, or a node that lost one would get a smaller profile. */
function profileFor(facts: Facts, candidates: readonly Candidate[]): Profile | null {
  const bus = facts.pci?.value?.devices ?? [];
  const gpus = facts.gpus?.value?.gpus ?? [];
  const onBus = bus.filter(({ role }) => role === 'gpu');
  if (gpus.length + onBus.length === 0) return null;

  // The exception is a virtual machine that was given part of a baseboard, and none of its switches.
  const isSlice =
    [1, 2, 4].includes(gpus.length) &&
    onBus.length <= gpus.length &&
    gpus.every((gpu) => gpu.passedThrough) &&
    !bus.some(({ role }) => role === 'nvswitch');

  const ids = [...gpus.map((gpu) => gpu.pciDeviceId), ...onBus.map((gpu) => gpu.deviceId)].filter(isPresent);
  const match = isSlice ? undefined : candidates.find(({ deviceIds }) => ids.some((id) => deviceIds.includes(id)));
  return (match ?? candidates.find(({ profile }) => profile.name === GENERIC_PROFILE))?.profile ?? null;
}
