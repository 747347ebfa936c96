import { severityOf } from '../../profiles/profile.ts';
import { defineCheck, defineCodes, outcome } from '../check.ts';
import { nvlinkLimits } from './nvlink.ts';
import { unreadable } from './probe.ts';

const codes = defineCodes({
  'gpu.topology': {
    meaning: 'Some GPUs reach each other over PCIe where the profile expects NVLink',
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
  judge({ facts, profile }) {
    const { gpus, truncated } = facts.gpuTopology;
    const cut = gpus.flatMap(({ index, gpuLinks }, row) =>
      gpuLinks.flatMap((link, column) =>
        column > row && !/^NV\d/.test(link) ? [`GPU ${index} to ${column} is ${link}`] : [],
      ),
    );
    const message = `${cut.slice(0, 3).join(', ')}${cut.length > 3 ? `, and ${cut.length - 3} more pairs lack NVLink` : ''}`;
    return [
      outcome([
        nvlinkLimits.of(profile).allToAll &&
          cut.length > 0 &&
          codes.at(severityOf(profile, 'nvlink.allToAll'), 'gpu.topology', { message }),
        truncated && unreadable('the whole of the topology matrix'),
      ]),
    ];
  },
});
