import { unique } from '../../../shared/collections.ts';
import { plural } from '../../../shared/text.ts';
import { gpuHardware, leastGpus, needsGpus } from '../../profiles/hardware.ts';
import { defineCheck, defineCodes, outcome } from '../check.ts';
import { gpuName } from '../parts.ts';
import { unreadable } from './probe.ts';

const codes = defineCodes({
  'gpu.count': {
    meaning:
      'The node does not have the number of GPUs that the profile states, or the driver lacks one that is on the bus',
    remedy: 'Power-cycle the node. If the GPU stays away, have it reseated or replaced.',
  },
  'gpu.lost': {
    meaning: 'The driver lists the GPU, but can no longer reach it',
    remedy: 'Reboot. If it happens again, have its power, cooling and seating checked.',
  },
  'gpu.model': {
    meaning: 'A GPU is not the model that the profile states',
    remedy: 'Check the delivery against the order, or name the right profile.',
  },
});

export const gpuCount = defineCheck({
  id: 'gpu.count',
  summary: 'Every GPU is there, and is the right model.',
  needs: [],
  inspects: ['gpus'],
  dependsOn: ['gpu.driver'],
  limits: [gpuHardware],
  codes: [codes],
  requiredBy: needsGpus,
  judge({ node, profile, cohort }) {
    const { count, model } = gpuHardware.of(profile);
    const facts = cohort.factsOf(node);
    // The driver's check lets this through without its answer only when the bus shows no GPU.
    const gpus = facts.gpus?.value?.gpus ?? [];
    const onBus = facts.pci?.value?.devices.filter(({ role }) => role === 'gpu') ?? [];
    const undriven = onBus
      .filter(({ address }) => !gpus.some((gpu) => gpu.pciAddress === address))
      .map(({ address }) => address);
    const expected = count ?? Math.max(leastGpus(profile), onBus.length);
    const working = gpus.filter((gpu) => !gpu.lost);
    const strangers = unique(
      working.flatMap((gpu) => (gpu.model && model && !gpu.model.includes(model) ? [gpu.model] : [])),
    );

    return [
      outcome([
        (count === undefined ? gpus.length < expected : gpus.length !== expected) &&
          // With no count stated, a GPU that the driver lacks may be a display card or lent to a virtual machine.
          codes.at(
            count === undefined && gpus.length >= leastGpus(profile) && !isSameModel(onBus) ? 'warn' : 'fail',
            'gpu.count',
            {
              observed: gpus.length,
              expected,
              unit: 'GPUs',
              message: `found ${plural(gpus.length, 'GPU')}, not ${expected}${undriven.length > 0 ? `; the driver lacks ${undriven.join(', ')}` : ''}`,
            },
          ),
        ...gpus.map(
          (gpu) => gpu.lost && codes.fail('gpu.lost', { part: gpuName(gpu), message: `${gpuName(gpu)} is lost` }),
        ),
        strangers.length > 0 &&
          codes.fail('gpu.model', {
            observed: strangers.join(', '),
            expected: model,
            message: `found ${strangers.join(', ')}, not ${model}`,
          }),
        needsGpus(profile) &&
          working.some((gpu) => !gpu.uuid || !gpu.pciAddress || (model && !gpu.model)) &&
          unreadable("a GPU's model, UUID or PCI address"),
      ]),
    ];
  },
});

const isSameModel = (devices: { deviceId: string | null }[]) =>
  unique(devices.map(({ deviceId }) => deviceId)).length === 1;
