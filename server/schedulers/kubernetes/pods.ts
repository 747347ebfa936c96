import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { z } from 'zod';
import { sleep } from '../../../shared/clock.ts';
import type { Lease } from '../../../shared/gen/gpugate/v1/agent.ts';
import { unless } from '../../../shared/kubernetes.ts';
import type { KubernetesConfig } from '../../config.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { type ClusterNode, isGpuResource } from './marks.ts';
import { startMirror } from './mirror.ts';
import { type Link, startQueue } from './persist.ts';

// Which nodes have work, and the placeholders that hold the others for a test.

const PLACEHOLDER_LABEL = 'gpugate/placeholder';
const START_MS = 90_000;
const POLL_MS = 250;
const CREATING_AT_ONCE = 4;

const containersSchema = z
  .array(
    z.object({
      // Kubernetes takes a request for a device only together with its limit.
      resources: z.object({ limits: z.record(z.string(), z.string()).default({}) }).prefault({}),
    }),
  )
  .default([]);

const podSchema = z
  .object({
    metadata: z.object({
      name: z.string(),
      namespace: z.string(),
      deletionTimestamp: z.string().optional(),
      labels: z.object({ [PLACEHOLDER_LABEL]: z.string().optional() }).prefault({}),
    }),
    spec: z.object({
      nodeName: z.string().default(''),
      containers: containersSchema,
      initContainers: containersSchema,
      resourceClaims: z.array(z.unknown()).default([]),
    }),
    status: z
      .object({
        phase: z.string().optional(),
        conditions: z.array(z.object({ message: z.string().optional() })).default([]),
      })
      .prefault({}),
  })
  .transform(({ metadata: { name, namespace, labels, deletionTimestamp }, spec, status }) => ({
    name,
    namespace,
    node: spec.nodeName,
    isLabelled: labels[PLACEHOLDER_LABEL] !== undefined,
    isEnding: deletionTimestamp !== undefined,
    isRunning: status.phase === 'Running',
    trouble: status.conditions.find(({ message }) => message)?.message,
    // A claim may be for any device, and is taken for a GPU's.
    hasGpus:
      spec.resourceClaims.length > 0 ||
      [...spec.containers, ...spec.initContainers].some(({ resources }) =>
        Object.entries(resources.limits).some(([resource, count]) => isGpuResource(resource) && count !== '0'),
      ),
  }));
type Pod = z.output<typeof podSchema>;

interface Loan {
  lease: Lease;
  /** Null where the node offers no GPU to ask for. */
  placeholder: string | null;
}

export function startPods(
  { namespace, placeholder: template }: KubernetesConfig,
  fleet: Fleet,
  owners: () => object[],
  link: Link,
) {
  const { api, clock, signal } = link;
  const path = `/api/v1/namespaces/${namespace}/pods`;
  const work = new Map<string, Set<string>>();
  const loans = new Map<string, Loan>();
  const creating = pLimit(CREATING_AT_ONCE);
  const remove = startQueue('removing a placeholder', link, async (name) => {
    await api.write('DELETE', `${path}/${name}`).catch(unless(404));
  });

  /** The placeholder has the agent end its benchmarks too, and outlives them, so this need not succeed. */
  function endLoan(node: string): void {
    const loan = loans.get(node);
    loans.delete(node);
    if (!loan) return;
    if (fleet.has(node))
      fleet
        .agentOf(node)
        .releaseLease({ lease: loan.lease })
        .catch(() => {});
    if (loan.placeholder) remove(loan.placeholder);
  }

  const keyOf = (pod: Pick<Pod, 'namespace' | 'name'>) => `${pod.namespace}/${pod.name}`;

  function onChange(pod: Pod, isGone: boolean): void {
    if (pod.isLabelled && pod.namespace === namespace) {
      if (loans.get(pod.node)?.placeholder === pod.name) {
        if (isGone || pod.isEnding) endLoan(pod.node);
      } else if (!pod.isEnding) remove(pod.name);
      return;
    }
    const own = work.get(pod.node) ?? new Set();
    work.set(pod.node, own);
    if (isGone) return void own.delete(keyOf(pod));
    own.add(keyOf(pod));
    endLoan(pod.node);
  }

  const mirror = startMirror<Pod>(
    {
      path: '/api/v1/pods',
      query: { fieldSelector: 'spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed' },
      schema: podSchema,
      keyOf: (pod) => (pod.hasGpus ? keyOf(pod) : null),
      onChange,
    },
    link,
  );
  const workOn = (node: string): string | undefined => work.get(node)?.values().next().value;

  /** By affinity, since a pod with a nodeName would pass the scheduler by, and could take GPUs from under another. */
  function placeholderFor(
    name: string,
    node: ClusterNode,
    { holder, epoch }: Lease,
    spec: NonNullable<typeof template>,
  ) {
    const [container] = spec.containers;
    const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [node.name] }] }];
    return {
      metadata: { name, labels: { [PLACEHOLDER_LABEL]: holder }, ownerReferences: owners() },
      spec: {
        ...spec,
        affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
        containers: [
          { ...container, args: [`${holder}/${epoch}`], resources: { limits: Object.fromEntries(node.gpus) } },
        ],
      },
    };
  }

  async function hold(node: ClusterNode, lease: Lease): Promise<string | null> {
    const taken = () => `the pod ${workOn(node.name) ?? 'of a job'} has the node`;
    if (workOn(node.name)) return taken();
    const earlier = loans.get(node.name);
    const isSame = earlier?.lease.holder === lease.holder && earlier.lease.epoch === lease.epoch;
    const name = template && node.gpus.length > 0 ? `gpugate-hold-${randomBytes(6).toString('hex')}` : null;
    const loan = isSame ? earlier : { lease, placeholder: name };
    loans.set(node.name, loan);
    if (!isSame && earlier?.placeholder) remove(earlier.placeholder);
    if (!template || !loan.placeholder) return null;
    if (!isSame && name) await creating(() => api.write('POST', path, placeholderFor(name, node, lease, template)));

    for (let waitedMs = 0; waitedMs < START_MS && !signal.aborted; waitedMs += POLL_MS) {
      if (loans.get(node.name) !== loan) {
        // It may have been made after its loan ended.
        remove(loan.placeholder);
        return taken();
      }
      if (mirror.items.get(keyOf({ namespace, name: loan.placeholder }))?.isRunning) return null;
      await sleep(clock, POLL_MS, signal);
    }
    const { trouble } = await api.call('GET', `${path}/${loan.placeholder}`, podSchema);
    return `its placeholder pod did not start in ${START_MS / 1000} s${trouble ? `: ${trouble}` : ''}`;
  }

  return {
    isCurrent: mirror.isCurrent,
    workOn,
    endLoan,
    hold,
    endLoansOf(holder: string): void {
      for (const [node, { lease }] of loans) if (lease.holder === holder) endLoan(node);
    },
  };
}
