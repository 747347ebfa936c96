import { largestGroup, unique } from '../../../shared/collections.ts';
import { plural } from '../../../shared/text.ts';
import { unreadable } from '../kit/codes.ts';
import { boardSizeOf, gpuAddressesOf } from '../kit/gpu-board.ts';
import { gpuName } from '../kit/parts.ts';
import type { Cohort } from '../model/check.ts';
import { defineCheck } from '../model/check.ts';
import { gpuHardware, leastGpus, needsGpus, neverHadGpus } from '../model/hardware.ts';
import { type CheckOutcome, defineCodes, isClear, outcome } from '../model/outcome.ts';

const codes = defineCodes({
  'gpu.count': {
    meaning:
      'The node does not have the number of GPUs that the profile states, or the driver lacks one that is on the bus',
    remedy: 'Power-cycle the node. If the GPU stays away, have it reseated or replaced.',
    ifShared: 'profile',
  },
  'gpu.lost': {
    meaning: 'The driver lists the GPU, but can no longer reach it',
    remedy: 'Reboot. If it happens again, have its power, cooling and seating checked.',
  },
  'gpu.inforom': {
    meaning: "A GPU's infoROM is corrupted, so its record of memory errors and repairs cannot be trusted",
    remedy: 'Find the GPU in the warning that nvidia-smi prints, and have it replaced or reflashed.',
  },
  'gpu.model': {
    meaning: 'A GPU is not the model that the profile states',
    remedy: 'Check the delivery against the order, or name the right profile.',
    ifShared: 'profile',
  },
});

/** The slots in which most nodes have a GPU. */
function usualSlotsOf(cohort: Cohort): string[] {
  const all = cohort.nodes.map((node) => gpuAddressesOf(cohort.factsOf(node)));
  return (
    largestGroup(
      all.sort((a, b) => b.length - a.length),
      String,
    )[0] ?? []
  );
}

const countsIn = (cohort: Cohort) => new Set(cohort.nodes.map((node) => cohort.factsOf(node).gpus?.value?.gpus.length));

/** Whether a least count still says that these are all the GPUs: it is their very number, or every node has as full a board. */
function isFullCount(cohort: Cohort, found: number): boolean {
  const { profile, nodes } = cohort;
  if (!profile.inferred?.includes('gpus.minCount') && leastGpus(profile) === found) return true;
  return nodes.length > 1 && cohort.memo(countsIn).size === 1 && boardSizeOf(found) === found;
}

export const gpuCount = defineCheck({
  id: 'gpu.count',
  summary: 'Every GPU is there, and is the right model.',
  needs: [],
  inspects: ['gpus'],
  liveFacts: ['gpus', 'pci'],
  dependsOn: ['gpu.driver'],
  limits: [gpuHardware],
  codes: [codes],
  requiredBy: needsGpus,
  retracts: ({ findings, isOwn }, hindsight) =>
    neverHadGpus(hindsight) ||
    // The count of a profile for another model says nothing of this one.
    (!isOwn && findings.some(({ code }) => code === 'gpu.model') && hindsight.retest.some(isClear)),
  judge({ node, profile, cohort }) {
    const { count, model } = gpuHardware.of(profile);
    const facts = cohort.factsOf(node);
    // The driver's check lets this through without its answer only when the bus shows no GPU.
    const gpus = facts.gpus?.value?.gpus ?? [];
    const onBus = facts.pci?.value?.devices.filter(({ role }) => role === 'gpu') ?? [];
    const undriven = onBus
      .map(({ address }) => address)
      .filter((address) => !gpus.some((gpu) => gpu.pciAddress === address));
    // With no count stated, a GPU of another model that the driver lacks may be a display card.
    const alikeOnBus = unique(onBus.map(({ deviceId }) => deviceId)).length === 1 ? onBus.length : 0;
    const former = Object.hasOwn(cohort.spec.formerGpuCounts, node) ? cohort.spec.formerGpuCounts[node] : 0;
    const expected = count ?? Math.max(leastGpus(profile), alikeOnBus, former ?? 0);
    const miscounted = count === undefined ? gpus.length < expected : gpus.length !== expected;
    const working = gpus.filter((gpu) => !gpu.lost);
    const strangers = unique(
      working.flatMap((gpu) => (gpu.model && model && !gpu.model.includes(model) ? [gpu.model] : [])),
    ).join(', ');
    const present = gpuAddressesOf(facts);
    const usual = miscounted ? cohort.memo(usualSlotsOf) : [];
    const empty = present.every((slot) => usual.includes(slot)) ? usual.filter((slot) => !present.includes(slot)) : [];
    const had = miscounted && empty.length === 0 ? (cohort.spec.formerGpuSlots?.[node] ?? []) : [];
    const vacated = present.every((slot) => had.includes(slot))
      ? unique(had).filter((slot) => !present.includes(slot))
      : [];
    const lacking = [...undriven, ...empty, ...vacated];
    const where = [
      undriven.length > 0 && `; the driver lacks ${undriven.join(', ')}`,
      empty.length > 0 && `; there is none at ${empty.join(', ')}, where the other nodes have one`,
      vacated.length > 0 && `; there is none at ${vacated.join(', ')}, where it had one`,
    ];

    const findings = [
      miscounted &&
        codes.fail('gpu.count', {
          ...(lacking.length === 1 && { part: lacking[0] }),
          observed: gpus.length,
          expected,
          unit: 'GPUs',
          message: `found ${plural(gpus.length, 'GPU')}, not ${expected}${where.filter(Boolean).join('')}`,
        }),
      ...gpus.map(
        (gpu) => gpu.lost && codes.fail('gpu.lost', { part: gpuName(gpu), message: `${gpuName(gpu)} is lost` }),
      ),
      facts.gpus?.value?.inforomCorrupted &&
        codes.fail('gpu.inforom', { message: 'nvidia-smi reports a corrupted infoROM' }),
      strangers &&
        codes.fail('gpu.model', { observed: strangers, expected: model, message: `found ${strangers}, not ${model}` }),
      needsGpus(profile) &&
        working.some((gpu) => !gpu.uuid || !gpu.pciAddress || (model && !gpu.model)) &&
        unreadable("a GPU's model, UUID or PCI address"),
    ];
    const hasShrunk = gpus.length < Math.max(former ?? 0, cohort.spec.formerEquipment?.[node]?.gpus ?? 0);
    const isVouchedFor = count !== undefined || (!hasShrunk && isFullCount(cohort, gpus.length));
    const figures: Pick<CheckOutcome, 'bar' | 'figures'> = miscounted
      ? { bar: { figure: 'GPUs', basis: 'profile', value: expected } }
      : { figures: { GPUs: { value: gpus.length, heldTo: isVouchedFor ? ['profile'] : [] } } };
    // No machine is built one short.
    const hasLost = miscounted && (undriven.length > 0 || hasShrunk || gpus.length === expected - 1);
    return [{ ...outcome(findings), ...figures, ...(hasLost && { isOwn: true }) }];
  },
});
