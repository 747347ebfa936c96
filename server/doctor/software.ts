import type { DoctorProblem } from '../../shared/doctor.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { TryHooksResponse_Result as Result, type TryHooksResponse } from '../../shared/gen/gpugate/v1/doctor.ts';
import { HOOKS_FOLDER } from '../../shared/slurm-hooks.ts';
import { formatSize, GiB } from '../../shared/units.ts';
import { problem } from './problems.ts';

export const SOFTWARE_FACTS: FactKind[] = [
  'pci',
  'gpus',
  'rdma',
  'verbs',
  'interfaces',
  'bootLog',
  'processes',
  'ncclSetup',
  'cublas',
  'tools',
  'devices',
];

export const hasGpusIn = ({ pci, gpus }: Facts): boolean =>
  pci?.value?.devices.some(({ role }) => role === 'gpu') || Boolean(gpus?.value?.gpus.length);

/** What a run would need and not find. The hardware's own faults are a run's to name. */
export function softwareProblemsOf(node: string, facts: Facts): DoctorProblem[] {
  const isMissing = (kind: FactKind) => facts[kind]?.error?.cause === 'missing';
  const hasGpus = hasGpusIn(facts);
  const hasRdma = Boolean(facts.rdma?.value?.ports.length);
  const tools = facts.tools?.value;
  const isAbsent = (program: string) => tools !== undefined && !tools.installed.includes(program);
  const memlock = facts.processes?.value?.agentMemlock;
  const lacks = (tool: string, debianPackage: string, use: string) => ({
    ...problem.warn(node, 'tool.missing', `${tool} is missing, which ${use}`),
    remedy: `Install ${debianPackage}.`,
  });

  return [
    hasGpus && isMissing('gpus') && problem.fail(node, 'driver.missing', 'it has GPUs, but no nvidia-smi'),
    hasGpus && facts.ncclSetup?.value?.version === null && problem.fail(node, 'library.nccl', 'NCCL cannot be loaded'),
    hasGpus &&
      facts.cublas?.error &&
      problem.fail(node, 'library.cublas', 'cuBLAS cannot be loaded', facts.cublas.error.message),
    hasRdma &&
      typeof memlock?.bytes === 'number' &&
      memlock.bytes < GiB &&
      !memlock.exempt &&
      problem.fail(
        node,
        'agent.memlock',
        `the agent may lock only ${formatSize(memlock.bytes)} of memory, too little for RDMA`,
      ),
    hasGpus &&
      facts.bootLog?.error &&
      problem.fail(
        node,
        'agent.kernel-log',
        'the agent cannot read the kernel log, so it would miss an Xid',
        facts.bootLog.error.message,
      ),
    hasRdma && isMissing('verbs') && lacks('ibv_devinfo', 'ibverbs-utils', "reads the ports' MTU"),
    isMissing('interfaces') && lacks('ip', 'iproute2', 'reads the IP networks'),
    isAbsent('ping') && lacks('ping', 'iputils-ping', "tests the IP networks' MTU and latency"),
    isAbsent('iperf3') && lacks('iperf3', 'iperf3', 'a profile with TCP limits needs'),
    hasRdma && isAbsent('ib_write_bw') && lacks('ib_write_bw', 'perftest', 'tests each port on its own'),
    tools?.launcher &&
      isAbsent(tools.launcher) &&
      lacks(tools.launcher, 'it, or put it on the PATH of the unit', "the agent's config names for nccl-tests"),
  ].filter((each): each is DoctorProblem => typeof each === 'object' && each !== null);
}

export function hookProblemsOf(node: string, { result, cause }: TryHooksResponse, facts: Facts): DoctorProblem[] {
  if (result === Result.RESULT_TOKEN_REFUSED)
    return [problem.fail(node, 'slurm.token', "the server refuses its prolog's token", cause)];
  if (result === Result.RESULT_BROKEN)
    return [problem.fail(node, 'slurm.hooks-broken', 'its Slurm hooks cannot ask the server', cause)];
  return result === Result.RESULT_NOT_INSTALLED && facts.processes?.value?.programs.includes('slurmd')
    ? [problem.warn(node, 'slurm.hooks-missing', `it runs slurmd, and has no hooks in ${HOOKS_FOLDER}`)]
    : [];
}
