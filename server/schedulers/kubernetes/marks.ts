import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { type KubernetesApi, unless } from '../../../shared/kubernetes.ts';
import { oneLine } from '../../../shared/text.ts';
import type { NodeVerdict } from '../../../shared/verdict.ts';

// What gpugate puts on a Node, and how that is written.

export const NODES_PATH = '/api/v1/nodes';
export const FAILED_TAINT = 'gpugate/failed';
/** A rolling run's taint, whose value is when it expires in seconds since 1970; and a label, by which to find it. */
export const HELD = 'gpugate/held';
const STATUS_LABEL = 'gpugate/status';
const CONDITION = 'GpugateHealthy';
const TRIES = 8;

export const isGpuResource = (name: string): boolean => /^nvidia\.com\/(?:gpu|mig-)/.test(name);

const strings = z.record(z.string(), z.string()).default({});
const taintSchema = z.looseObject({ key: z.string(), value: z.string().optional(), effect: z.string() });
export type Taint = z.infer<typeof taintSchema>;

const conditionSchema = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastTransitionTime: z.string().nullish(),
});

export const clusterNodeSchema = z
  .object({
    metadata: z.object({ name: z.string(), resourceVersion: z.string(), labels: strings }),
    spec: z.object({ taints: z.array(taintSchema).default([]) }).prefault({}),
    status: z.object({ allocatable: strings, conditions: z.array(conditionSchema).default([]) }).prefault({}),
  })
  .transform(({ metadata: { name, resourceVersion, labels }, spec: { taints }, status }) => ({
    name,
    resourceVersion,
    taints,
    label: labels[STATUS_LABEL],
    condition: status.conditions.find(({ type }) => type === CONDITION),
    gpus: Object.entries(status.allocatable).filter(([resource, count]) => isGpuResource(resource) && count !== '0'),
  }));
export type ClusterNode = z.output<typeof clusterNodeSchema>;

const isOurs = ({ key }: Taint) => key === FAILED_TAINT || key === HELD;
export const ourTaintsOn = ({ taints }: ClusterNode): Taint[] => taints.filter(isOurs);
export const taintOf = (key: string, value?: string): Taint => ({ key, ...(value && { value }), effect: 'NoSchedule' });

export function hasTaints(node: ClusterNode, wanted: readonly Taint[]): boolean {
  const words = (taints: readonly Taint[]) =>
    taints.map(({ key, value, effect }) => `${key}=${value}:${effect}`).sort();
  return isDeepStrictEqual(words(ourTaintsOn(node)), words(wanted));
}

/** A patch replaces all of a node's taints, so it names the version that it read, and begins again if that has moved. */
export async function writeTaints(api: KubernetesApi, name: string, wantedOn: (node: ClusterNode) => Taint[]) {
  const path = `${NODES_PATH}/${name}`;
  for (let tries = 1; ; tries++) {
    const node = await api.call('GET', path, clusterNodeSchema).catch(unless(404));
    const wanted = node && wantedOn(node);
    if (!wanted || hasTaints(node, wanted)) return;
    const labels = { [HELD]: wanted.some(({ key }) => key === HELD) ? 'true' : null };
    const patch = {
      metadata: { resourceVersion: node.resourceVersion, labels },
      spec: { taints: [...node.taints.filter((taint) => !isOurs(taint)), ...wanted] },
    };
    if (await api.write('PATCH', path, patch).catch(tries < TRIES ? unless(404, 409) : unless(404))) return;
  }
}

/** Kubernetes wants a reason as one word: kernel.xid is KernelXid. */
export const reasonOf = (code: string): string =>
  code.replace(/(?:^|[^a-z\d]+)(.)/gi, (_, letter: string) => letter.toUpperCase());

export const causeOf = ({ findings }: Pick<NodeVerdict, 'findings'>) =>
  findings.find(({ severity }) => severity === 'fail') ?? findings.find(({ severity }) => severity !== 'warn');

export type Health = ReturnType<typeof healthOf>;

export function healthOf(verdict: NodeVerdict) {
  const { status, accepted, quarantine, reason = status } = verdict;
  const says = (state: string, code: string, message: string) => ({
    label: status,
    condition: { status: state, reason: reasonOf(code), message: oneLine(message) },
  });
  if (quarantine) return says('False', 'quarantined', quarantine.reason);
  if (accepted) return says('True', 'passed', 'The node has passed');
  return says(status === 'fail' ? 'False' : 'Unknown', causeOf(verdict)?.code ?? status, reason);
}

export function hasHealth({ label, condition }: ClusterNode, wanted: Health | null): boolean {
  const { status, reason, message } = condition ?? {};
  return wanted ? isDeepStrictEqual({ label, condition: { status, reason, message } }, wanted) : !label && !condition;
}

/** Conditions and labels are merged by their keys, so nobody else's are touched. Null removes ours. */
export async function writeHealth(api: KubernetesApi, node: ClusterNode, wanted: Health | null, nowMs: number) {
  const now = new Date(nowMs).toISOString();
  const since = node.condition?.status === wanted?.condition.status ? node.condition?.lastTransitionTime : null;
  const condition = wanted
    ? { ...wanted.condition, lastHeartbeatTime: now, lastTransitionTime: since ?? now }
    : { $patch: 'delete' };
  const patch = {
    metadata: { labels: { [STATUS_LABEL]: wanted?.label ?? null } },
    status: { conditions: [{ type: CONDITION, ...condition }] },
  };
  await api.write('PATCH', `${NODES_PATH}/${node.name}/status`, patch).catch(unless(404));
}

/** Takes everything of ours off the nodes, or only the holds that have expired. Returns the nodes that it changed. */
export async function cleanNodes(api: KubernetesApi, onlyExpired: boolean, nowMs: number): Promise<string[]> {
  const { items } = await api.list(NODES_PATH, onlyExpired ? { labelSelector: HELD } : {}, clusterNodeSchema);
  const keptOn = (node: ClusterNode) =>
    ourTaintsOn(node).filter(({ key, value }) => onlyExpired && (key !== HELD || Number(value) * 1000 > nowMs));
  const changed: string[] = [];
  for (const node of items) {
    const [isTainted, isMarked] = [!hasTaints(node, keptOn(node)), !onlyExpired && !hasHealth(node, null)];
    if (isTainted) await writeTaints(api, node.name, keptOn);
    if (isMarked) await writeHealth(api, node, null, nowMs);
    if (isTainted || isMarked) changed.push(node.name);
  }
  return changed;
}
