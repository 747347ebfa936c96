import type { Processes } from '../../../shared/facts/host.ts';
import { formatSize, GiB } from '../../../shared/units.ts';
import { defineCheck } from '../model/check.ts';
import { needsRdma } from '../model/hardware.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';

/** Distributions default to 8 MiB or less, or else to an eighth of the memory, which is enough. */
const LEAST_BYTES = GiB;

const codes = defineCodes({
  'host.memlock': {
    meaning: "gpugate's own locked-memory limit is too low to register RDMA buffers, so it cannot measure the ports",
    remedy:
      'Run `ulimit -l unlimited` first, with memlock unlimited in /etc/security/limits.conf; for a service, set LimitMEMLOCK=infinity.',
  },
  'slurm.memlock': {
    meaning: 'Jobs get a locked-memory limit too low for RDMA, whatever limits.conf says',
    remedy:
      'Set LimitMEMLOCK=infinity for slurmd and restart it, and put PropagateResourceLimitsExcept=MEMLOCK in slurm.conf.',
  },
});

function shortfall(whose: string, bytes: Processes['agentMemlock']['bytes']) {
  if (typeof bytes !== 'number' || bytes >= LEAST_BYTES) return null;
  return {
    observed: bytes,
    expected: LEAST_BYTES,
    unit: 'B',
    message: `${whose} may lock only ${formatSize(bytes)} of memory`,
  };
}

export const hostMemlock = defineCheck({
  id: 'host.memlock',
  summary: 'gpugate may lock enough memory for RDMA.',
  needs: ['processes'],
  dependsOn: [],
  limits: [],
  codes: [codes],
  requiredBy: needsRdma,
  judge({ facts }) {
    const { bytes, exempt } = facts.processes.agentMemlock;
    if (bytes === null) return [skip('its limits cannot be read')];
    const details = !exempt && shortfall('gpugate', bytes);
    return [outcome([details && codes.error('host.memlock', details)])];
  },
});

export const slurmMemlock = defineCheck({
  id: 'slurm.memlock',
  summary: "Slurm's jobs may lock enough memory for RDMA.",
  needs: ['processes'],
  dependsOn: [],
  limits: [],
  codes: [codes],
  requiredBy: needsRdma,
  judge({ facts: { processes } }) {
    const slurmd = processes.slurmdMemlock;
    if (!slurmd || slurmd.bytes === null)
      return [skip(slurmd ? "slurmd's limits cannot be read" : 'slurmd is not running')];
    const details = shortfall('slurmd', slurmd.bytes);
    const message = 'Slurm gives each job the locked-memory limit of the shell that submitted it';
    return [
      outcome([
        details
          ? codes.fail('slurm.memlock', details)
          : slurmd.propagatesFromSubmitter && codes.warn('slurm.memlock', { message }),
      ]),
    ];
  },
});
