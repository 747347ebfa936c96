import type { Ailment } from '../../shared/doctor.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { formatSize, GiB } from '../../shared/units.ts';
import { ailment } from './ailments.ts';

export const SOFTWARE_FACTS: FactKind[] = [
  'pci',
  'gpus',
  'rdma',
  'verbs',
  'interfaces',
  'bootLog',
  'processes',
  'ncclSetup',
];

/** What a run would need and not find. The hardware's own faults are a run's to name. */
export function softwareAilmentsOf(node: string, facts: Facts): Ailment[] {
  const isMissing = (kind: FactKind) => facts[kind]?.error?.cause === 'missing';
  const hasGpus =
    facts.pci?.value?.devices.some(({ role }) => role === 'gpu') || Boolean(facts.gpus?.value?.gpus.length);
  const hasRdma = Boolean(facts.rdma?.value?.ports.length);
  const memlock = facts.processes?.value?.agentMemlock;
  const lacks = (tool: string, debianPackage: string, use: string) => ({
    ...ailment.warn(node, 'tool.missing', `${tool} is missing, which ${use}`),
    remedy: `Install ${debianPackage}.`,
  });

  return [
    hasGpus && isMissing('gpus') && ailment.fail(node, 'driver.missing', 'it has GPUs, but no nvidia-smi'),
    hasGpus && facts.ncclSetup?.value?.version === null && ailment.fail(node, 'library.nccl', 'NCCL cannot be loaded'),
    hasRdma &&
      typeof memlock?.bytes === 'number' &&
      memlock.bytes < GiB &&
      !memlock.exempt &&
      ailment.fail(
        node,
        'agent.memlock',
        `the agent may lock only ${formatSize(memlock.bytes)} of memory, too little for RDMA`,
      ),
    hasGpus &&
      facts.bootLog?.error &&
      ailment.fail(
        node,
        'agent.kernel-log',
        'the agent cannot read the kernel log, so it would miss an Xid',
        facts.bootLog.error.message,
      ),
    hasRdma && isMissing('verbs') && lacks('ibv_devinfo', 'ibverbs-utils', "reads the ports' MTU"),
    isMissing('interfaces') && lacks('ip', 'iproute2', 'reads the IP networks'),
  ].filter((each) => typeof each === 'object');
}
