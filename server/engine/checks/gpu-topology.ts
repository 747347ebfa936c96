import { unreadable } from '../kit/codes.ts';
import { isNvswitchBoard } from '../kit/gpu-board.ts';
import { defineCheck } from '../model/check.ts';
import { gpuHardware, nvlinkLimits } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { severityOf } from '../model/profile.ts';

const codes = defineCodes({
  'gpu.topology': {
    meaning: 'Some GPUs reach each other over PCIe, or over too few NVLinks, or are not in the matrix',
    remedy:
      'Check Fabric Manager and `nvidia-smi nvlink -s`, and reboot. In a virtual machine, pass the NVSwitches through too.',
  },
});

export const gpuTopology = defineCheck({
  id: 'gpu.topology',
  summary: '`nvidia-smi topo -m` shows NVLink between every two GPUs.',
  needs: ['gpuTopology'],
  dependsOn: ['gpu.count', 'nvlink'],
  limits: [],
  codes: [codes],
  requiredBy: (profile) => nvlinkLimits.of(profile).allToAll === true,
  retracts: (_, { profile }) => nvlinkLimits.of(profile).allToAll === false,
  judge({ node, facts, profile, cohort }) {
    const { gpus, truncated } = facts.gpuTopology;
    if (truncated) return [outcome([unreadable('the whole of the topology matrix')])];
    const { allToAll, links = 0 } = nvlinkLimits.of(profile);
    const { count = 0 } = gpuHardware.of(profile);
    // With no switch between them, four GPUs share their links out among the other three.
    const isDirect = count > 1 && count <= 4 && !isNvswitchBoard(cohort.factsOf(node));
    const lanesEach = isDirect ? Math.floor(links / (count - 1)) : links;
    const pairs = gpus.flatMap(({ index, gpuLinks }, row) =>
      gpuLinks.slice(row + 1).map((link, i) => ({
        text: `GPU ${index} to ${row + 1 + i} is ${link}`,
        lanes: Number(/^NV(\d+)/.exec(link)?.[1] ?? 0),
      })),
    );
    function fault(path: string, leastLanes: number) {
      const short = pairs.filter(({ lanes }) => lanes < leastLanes).map(({ text }) => text);
      const message = `${short.slice(0, 3).join(', ')}${short.length > 3 ? `, and ${short.length - 3} more pairs are alike` : ''}`;
      return short.length > 0 && codes.at(severityOf(profile, path), 'gpu.topology', { message });
    }
    const missing =
      gpus.length < count &&
      codes.fail('gpu.topology', {
        observed: gpus.length,
        expected: count,
        message: `it shows ${gpus.length} of the ${count} GPUs`,
      });
    return [outcome([missing || (allToAll && (fault('nvlink.allToAll', 1) || fault('nvlink.links', lanesEach)))])];
  },
});
