import type { DoctorProblem } from '../../shared/doctor.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Facts } from '../../shared/facts/index.ts';
import { formatSize, GiB } from '../../shared/units.ts';
import type { Cluster } from '../schedulers/kubernetes/cluster.ts';
import { problem } from './problems.ts';
import { hasGpusIn, softwareProblemsOf } from './software.ts';

export const clusterProblemsOf = (cluster: Cluster): Promise<DoctorProblem[]> =>
  cluster.missingRights().then(
    (rights) =>
      rights.length > 0 ? [problem.fail(null, 'kubernetes.rights', `the server may not ${rights.join(', ')}`)] : [],
    (error: unknown) => [problem.fail(null, 'kubernetes.unreachable', messageOf(error))],
  );

/** In a pod, what a node seems to lack has usually only not been passed in. */
export function podProblemsOf(node: string, facts: Facts, cluster: Cluster): DoctorProblem[] {
  const devices = facts.devices?.value;
  const hasGpus = hasGpusIn(facts);
  const inCluster = cluster.nodeOf(node);
  const usual = softwareProblemsOf(node, facts);
  if (!inCluster)
    return cluster.isHeard()
      ? [...usual, problem.warn(node, 'kubernetes.unknown-node', 'Kubernetes has no such node, so nothing gates it')]
      : usual;
  const lacksGpu = hasGpus && (devices?.hasGpuDevice === false || usual.some(({ code }) => code === 'driver.missing'));
  const freeBytes = devices?.sharedMemoryFreeBytes ?? Infinity;
  return [
    ...usual
      .filter(({ code }) => code !== 'driver.missing')
      .map((each) => (each.code === 'agent.memlock' ? problem.fail(node, 'pod.memlock', each.message) : each)),
    lacksGpu && problem.fail(node, 'pod.gpu', "it has GPUs, and the agent's pod cannot reach them"),
    devices?.hasRdmaDevice === false &&
      Boolean(facts.rdma?.value?.ports.length) &&
      problem.fail(node, 'pod.rdma', "it has RDMA ports, and the agent's pod has no device in /dev/infiniband"),
    freeBytes < GiB && problem.fail(node, 'pod.shm', `/dev/shm has ${formatSize(freeBytes)} free, too little for NCCL`),
    hasGpus &&
      inCluster.gpus.length === 0 &&
      problem.warn(node, 'kubernetes.no-gpus', 'it offers no nvidia.com/gpu, so no placeholder can hold it for a test'),
  ].filter((each) => each !== false);
}
