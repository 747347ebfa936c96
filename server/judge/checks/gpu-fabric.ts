import { unique } from '../../../shared/collections.ts';
import type { Gpus } from '../../../shared/facts/gpus.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { defineCheck, defineCodes, type MaybeFinding, outcome, skip } from '../check.ts';
import { unreadable } from './probe.ts';

const codes = defineCodes({
  'fabric-manager.version': {
    meaning: "Fabric Manager's version is not the driver's, so CUDA fails with error 802",
    remedy: "Install the Fabric Manager package of exactly the driver's version, and reboot.",
  },
  'fabric-manager.stopped': {
    meaning: 'The node has NVSwitches, and Fabric Manager is not running',
    remedy:
      'Read /var/log/fabricmanager.log, enable nvidia-fabricmanager, and reboot. Starting it without resetting the GPUs breaks NVLS.',
  },
  'gpu.fabric': {
    meaning: 'A GPU has not joined the NVLink fabric, or reports it unhealthy',
    remedy: 'Read /var/log/fabricmanager.log, and reboot. Do not restart Fabric Manager alone.',
  },
});

export const gpuFabric = defineCheck({
  id: 'gpu.fabric',
  summary:
    "Where there are NVSwitches, Fabric Manager runs at the driver's version, and every GPU has joined its fabric.",
  needs: ['gpus'],
  dependsOn: ['gpu.count'],
  limits: [],
  codes: [codes],
  requiredBy: needsGpus,
  judge({ node, facts: { gpus }, cohort }) {
    const facts = cohort.factsOf(node);
    const hasSwitches = facts.pci?.value?.devices.some(({ role }) => role === 'nvswitch');
    const reportsFabric = gpus.gpus.some(({ fabric }) => fabric.state);
    if (!hasSwitches && !reportsFabric) return [skip('there is no NVSwitch')];
    return [
      outcome([versionFault(gpus, facts) || (hasSwitches && serviceFault(facts, reportsFabric)) || stateFault(gpus)]),
    ];
  },
});

function versionFault({ driver }: Gpus, facts: Facts): MaybeFinding {
  const observed = facts.fabricManager?.value?.version;
  if (!observed || !driver || observed === driver) return null;
  return codes.fail('fabric-manager.version', {
    observed,
    expected: driver,
    message: `Fabric Manager is ${observed}, and the driver ${driver}`,
  });
}

function serviceFault(facts: Facts, reportsFabric: boolean): MaybeFinding {
  const { services = null, programs = [] } = facts.processes?.value ?? {};
  if (services?.includes('nvidia-fabricmanager') || programs.some((name) => name.startsWith('nv-fabricmanage')))
    return null;
  if (services === null && programs.length === 0)
    return !reportsFabric && unreadable('whether Fabric Manager is running');
  return codes.fail('fabric-manager.stopped', { message: 'Fabric Manager is not running' });
}

function stateFault({ gpus }: Gpus): MaybeFinding {
  const odd = gpus.flatMap(({ index, fabric: { state, status, problems } }) => {
    const all = [state !== 'Completed' && state, status !== 'Success' && status, ...problems]
      .filter(Boolean)
      .join(', ');
    return all ? [{ index, all }] : [];
  });
  if (odd.length === 0) return null;
  const states = unique(odd.map(({ all }) => all)).join('; ');
  // For a minute after boot, this is only Fabric Manager at work.
  return codes.at(states === 'In Progress' ? 'error' : 'fail', 'gpu.fabric', {
    observed: states,
    message: `the NVLink fabric state of GPU ${odd.map(({ index }) => index).join(', ')} is ${states}`,
  });
}
