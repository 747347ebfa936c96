import { unique } from '../../../shared/collections.ts';
import type { Gpus } from '../../../shared/facts/gpus.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import { unreadable } from '../kit/codes.ts';
import { hasNvswitches, reportsFabric } from '../kit/gpu-board.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus } from '../model/hardware.ts';
import { defineCodes, type MaybeFinding, outcome, skip } from '../model/outcome.ts';
import type { RunSpec } from '../model/run.ts';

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

/** How long Fabric Manager may take after a boot. */
const START_UP_SECONDS = 600;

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
    if (!hasNvswitches(facts) && !reportsFabric(facts)) return [skip('there is no NVSwitch')];
    return [
      outcome([
        versionFault(gpus, facts) ||
          (hasNvswitches(facts) && serviceFault(facts, cohort.spec)) ||
          stateFault(gpus, facts),
      ]),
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

function serviceFault(facts: Facts, { launch }: RunSpec): MaybeFinding {
  const { services = null, programs = [], areOthersHidden } = facts.processes?.value ?? {};
  if (services?.includes('nvidia-fabricmanager') || programs.some((name) => name.startsWith('nv-fabricmanage')))
    return null;
  // A launch may be given only a container. Without Fabric Manager, its benchmarks could not start CUDA.
  if (services === null && (programs.length === 0 || areOthersHidden))
    return !reportsFabric(facts) && !launch && unreadable('whether Fabric Manager is running');
  return codes.fail('fabric-manager.stopped', { message: 'Fabric Manager is not running' });
}

function stateFault({ gpus }: Gpus, { host }: Facts): MaybeFinding {
  const odd = gpus.flatMap(({ index, fabric: { state, status, problems } }) => {
    const all = [state !== 'Completed' && state, status !== 'Success' && status, ...problems]
      .filter(Boolean)
      .join(', ');
    return all ? [{ index, all }] : [];
  });
  if (odd.length === 0) return null;
  const states = unique(odd.map(({ all }) => all)).join('; ');
  const isStarting = states === 'In Progress' && (host?.value?.uptimeSeconds ?? 0) < START_UP_SECONDS;
  return codes.at(isStarting ? 'error' : 'fail', 'gpu.fabric', {
    observed: states,
    message: `the NVLink fabric state of GPU ${odd.map(({ index }) => index).join(', ')} is ${states}`,
  });
}
