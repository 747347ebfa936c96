import type { NvlinkGpu } from '../../../shared/facts/nvlink.ts';
import { activeCountOf } from '../../../shared/formats/nvidia-smi-nvlink.ts';
import { plural } from '../../../shared/text.ts';
import { probeFailure, savedCodes, unjudged, unreadable } from '../kit/codes.ts';
import { hasNvswitches, reportsFabric } from '../kit/gpu-board.ts';
import { defineCheck } from '../model/check.ts';
import { gpuHardware, needsGpus, nvlinkLimits } from '../model/hardware.ts';
import { defineCodes, type MaybeFinding, outcome, skip } from '../model/outcome.ts';
import { gpuPart } from '../model/part.ts';
import { type Profile, severityOf } from '../model/profile.ts';

const codes = defineCodes({
  'nvlink.down': {
    meaning: "A GPU has fewer active NVLinks than the profile states, or than the node's other GPUs",
    remedy: 'Power-cycle the node. If the links stay down, have the GPU reseated or the baseboard replaced.',
  },
  'nvlink.speed': {
    meaning: 'An NVLink runs below its speed',
    remedy: 'Power-cycle the node, and have the baseboard checked if it stays slow.',
  },
  'nvlink.errors': {
    meaning: 'NVLinks have counted errors since the driver loaded',
    remedy: 'Compare `nvidia-smi nvlink -e` before and after a job. If the counts rise, have the GPU reseated.',
  },
});

export const nvlink = defineCheck({
  id: 'nvlink',
  summary: 'Every NVLink is up, at its speed.',
  needs: [],
  inspects: ['nvlink'],
  dependsOn: ['gpu.count', 'gpu.fabric'],
  limits: [nvlinkLimits],
  codes: [codes],
  requiredBy: needsGpus,
  // Cards with no bridge, under a profile that now says so.
  retracts: ({ findings }, { profile, retest }) =>
    nvlinkLimits.of(profile).allToAll === false &&
    retest[0]?.result === 'skip' &&
    findings.every(({ observed }) => observed === 0),
  judge({ node, profile, cohort }) {
    const facts = cohort.factsOf(node);
    const { links, minGBps } = nvlinkLimits.of(profile);
    const isSaved = !cohort.probeOf(node);
    const switched = hasNvswitches(facts) || reportsFabric(facts);
    if (!links && !minGBps && !switched && !isSaved)
      return [skip('there is no NVSwitch, and the profile states no links')];
    if (!facts.nvlink?.value) return [outcome([probeFailure('nvlink', facts.nvlink?.error)])];
    const { gpus } = facts.nvlink.value;
    const expectedGpus = gpuHardware.of(profile).count ?? 0;
    const partial =
      isSaved &&
      gpus.length < expectedGpus &&
      savedCodes.warn('saved.unjudged', { message: `it lists ${gpus.length} of the ${expectedGpus} GPUs` });
    const most = Math.max(...gpus.map((gpu) => activeCountOf(gpu) ?? 0));
    const unlisted = (facts.gpus?.value?.gpus ?? []).filter(({ index }) => !gpus.some((gpu) => gpu.index === index));
    return [
      ...gpus.map((gpu) =>
        outcome(
          [
            countFault(gpu, most, switched, profile),
            speedFault(gpu, profile),
            errorFault(gpu),
            !isSaved && noSpeed(gpu, profile),
          ],
          gpuPart(gpu.index),
        ),
      ),
      ...(partial ? [outcome([partial])] : []),
      ...unlisted.map(({ index }) => outcome([unreadable(`the NVLinks of GPU ${index}`)], gpuPart(index))),
    ];
  },
});

function countFault(gpu: NvlinkGpu, mostInNode: number, switched: boolean, profile: Profile): MaybeFinding {
  const part = `GPU ${gpu.index}`;
  const { links } = nvlinkLimits.of(profile);
  const observed = activeCountOf(gpu);
  if (observed === null) return links && unreadable(`the state of the NVLinks of ${part}`);
  // A PCIe card may have no bridge fitted, but an SXM module always has its links.
  const isSxm = switched || /SXM|HBM3|\b(H800|H200|H20|G?B[23]00)$/.test(gpu.model);
  const isBroken = (isSxm || links !== undefined) && (observed === 0 || observed < mostInNode);
  const expected = Math.max(links ?? 0, mostInNode);
  if (!isBroken && observed >= (links ?? 0)) return null;
  return codes.at(isBroken ? 'fail' : severityOf(profile, 'nvlink.links'), 'nvlink.down', {
    part,
    observed,
    ...(expected > 0 && { expected }),
    unit: 'links',
    message: `${part} has ${plural(observed, 'active NVLink')}${expected > 0 ? `, not ${expected}` : ''}`,
  });
}

function speedFault({ index, links }: NvlinkGpu, profile: Profile): MaybeFinding {
  const { minGBps: expected } = nvlinkLimits.of(profile);
  const observed = Math.min(
    ...links.flatMap(({ active, speedGBps }) => (active && speedGBps !== null ? [speedGBps] : [])),
  );
  if (expected === undefined || observed >= expected) return null;
  const message = `an NVLink of GPU ${index} runs at ${observed} GB/s, not ${expected}`;
  return codes.at(severityOf(profile, 'nvlink.minGBps'), 'nvlink.speed', {
    part: `GPU ${index}`,
    observed,
    expected,
    unit: 'GB/s',
    message,
  });
}

function noSpeed(gpu: NvlinkGpu, profile: Profile): MaybeFinding {
  const hasSpeed = gpu.links.some(({ active, speedGBps }) => active && speedGBps !== null);
  // One cause gives one finding, and a stated count has its own for a GPU with no link up.
  const isTold = nvlinkLimits.of(profile).links !== undefined && !activeCountOf(gpu);
  return !hasSpeed && !isTold && unjudged(profile, 'nvlink.minGBps', `GPU ${gpu.index} shows no NVLink's speed`);
}

function errorFault({ index, links }: NvlinkGpu): MaybeFinding {
  const counts = links.flatMap(({ link, errors }) =>
    Object.entries(errors).flatMap(([name, count]) => (BigInt(count) > 0n ? [`link ${link} ${name} ${count}`] : [])),
  );
  return (
    counts.length > 0 &&
    codes.warn('nvlink.errors', {
      part: `GPU ${index}`,
      message: `GPU ${index} has counted ${counts.slice(0, 6).join(', ')}`,
    })
  );
}
