import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { sleep, systemClock } from '../../shared/clock.ts';
import { EnvironmentError, InputError, messageOf } from '../../shared/errors.ts';
import { oneLine } from '../../shared/text.ts';
import { parseSource } from '../../shared/yaml-file.ts';
import { kubectl, type ListedPod, podsWith } from '../kubectl.ts';
import { readYamlSource } from '../user-files.ts';
import type { Launcher, LaunchRequest } from './launchers.ts';

const LABEL = 'gpugate/launch';
const POLL_MS = 1000;

/** A pod lasts for as long as the agent's folder, and waits only so long for one. Its Job then removes itself. */
const KEEPER = `trap 'exit 0' TERM
has() { ls -d "\${TMPDIR:-/tmp}"/gpugate.* >/dev/null 2>&1; }
left=$1; while [ "$left" -gt 0 ] && ! has; do sleep 1; left=$((left - 1)); done
while has; do sleep 1; done`;

const container = z.looseObject({ name: z.string(), image: z.string() });
const podFileSchema = z.looseObject({
  kind: z.literal('Pod').optional(),
  metadata: z
    .object({ labels: z.record(z.string(), z.string()).optional(), annotations: z.unknown().optional() })
    .prefault({}),
  spec: z.looseObject({ containers: z.tuple([container], container) }),
});

export interface PodFlags {
  image?: string;
  gpus?: string;
  pod?: string;
  nodes?: string;
}

function countIn(flag: string, text: string, least: number): number {
  if (/^\d{1,5}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InputError(`${flag} needs a whole number from ${least}, not "${oneLine(text, 40)}"`);
}

export function readPodFlags({ image, gpus, pod, nodes }: PodFlags, named: string[] | null) {
  if (!named === !nodes) throw new InputError('--via kubernetes needs either a hostlist or --nodes');
  const count = named?.length ?? countIn('--nodes', nodes ?? '', 1);
  if (pod && !image && !gpus) return { count, template: parseSource(readYamlSource(pod), podFileSchema) };
  if (pod || !image)
    throw new InputError("--via kubernetes needs either the --image of your jobs, or a job's --pod file");
  const spec = {
    automountServiceAccountToken: false,
    tolerations: [{ key: 'nvidia.com/gpu', operator: 'Exists' }],
    volumes: [{ name: 'shm', emptyDir: { medium: 'Memory' } }],
    containers: [
      {
        name: 'agent',
        image,
        resources: { limits: { 'nvidia.com/gpu': countIn('--gpus', gpus ?? '8', 0) } },
        volumeMounts: [{ name: 'shm', mountPath: '/dev/shm' }],
      },
    ],
  };
  return { count, template: podFileSchema.parse({ spec }) };
}

function jobOf(
  name: string,
  { count, template }: NonNullable<LaunchRequest['pods']>,
  named: string[] | null,
  startMs: number,
) {
  const labels = { [LABEL]: name };
  const [{ args: _, livenessProbe: __, startupProbe: ___, ...first }] = template.spec.containers;
  const nodeSelectorTerms = named?.map((node) => ({
    matchFields: [{ key: 'metadata.name', operator: 'In', values: [node] }],
  }));
  const apart = [{ labelSelector: { matchLabels: labels }, topologyKey: 'kubernetes.io/hostname' }];
  const affinity = {
    ...z.looseObject({}).prefault({}).parse(template.spec.affinity),
    ...(named && { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } }),
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart },
  };
  const command = ['sh', '-c', KEEPER, 'gpugate', String(Math.ceil((2 * startMs) / 1000))];
  const address = { name: 'GPUGATE_POD_ADDRESS', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } };
  const env = [...(Array.isArray(first.env) ? first.env : []), address];
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name },
    spec: {
      parallelism: count,
      completions: count,
      // A pod that is lost costs its node the test, and is not replaced.
      completionMode: 'Indexed',
      backoffLimitPerIndex: 0,
      ttlSecondsAfterFinished: 0,
      template: {
        metadata: { ...template.metadata, labels: { ...template.metadata.labels, ...labels } },
        spec: { ...template.spec, restartPolicy: 'Never', affinity, containers: [{ ...first, command, env }] },
      },
    },
  };
}

function troubleOf({ status: { containerStatuses, conditions, phase } }: ListedPod): string {
  const waiting = containerStatuses[0]?.state.waiting;
  return oneLine(
    waiting?.message ?? waiting?.reason ?? conditions.find(({ message }) => message)?.message ?? phase,
    300,
  );
}

/** One Job, with a pod on each node. The agents are started in them as over ssh. */
export async function inKubernetes({
  named,
  options,
  pods: request,
  startMs,
  signal,
}: LaunchRequest): Promise<Launcher> {
  if (!request) throw new Error('the pods were not described');
  const name = `gpugate-${randomBytes(4).toString('hex')}`;
  const removal = [...options, 'delete', 'job', name, '--ignore-not-found', '--cascade=foreground'];
  // It removes the Job even after a kill -9.
  const guard = spawn('sh', ['-c', 'read _ || exec kubectl "$@" --wait=false', 'sh', ...removal], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.unref();
  async function close(): Promise<void> {
    await kubectl(removal).catch((error: unknown) =>
      console.error(`gpugate: the Job ${name} is left: ${messageOf(error)}`),
    );
    guard.stdin.on('error', () => {}).end('\n');
  }

  await kubectl([...options, 'create', '--filename=-'], JSON.stringify(jobOf(name, request, named, startMs)));
  try {
    const waiting = AbortSignal.any([signal, AbortSignal.timeout(startMs)]);
    let pods: ListedPod[] = [];
    while (pods.filter(({ status }) => status.phase !== 'Pending').length < request.count && !waiting.aborted) {
      await sleep(systemClock, POLL_MS, waiting);
      pods = await podsWith(`${LABEL}=${name}`, options);
    }
    if (signal.aborted) throw new EnvironmentError('stopped before the pods had started');
    const running = new Map(
      pods.flatMap(({ metadata, spec, status }) =>
        status.phase === 'Running' ? [[spec.nodeName ?? '', metadata.name]] : [],
      ),
    );
    const stuck = pods.filter(({ status }) => status.phase !== 'Running');
    function whyNot(node?: string): string {
      const pod =
        stuck.find(({ spec }) => spec.nodeName === node) ?? stuck.find(({ spec }) => !spec.nodeName) ?? stuck[0];
      return pod ? troubleOf(pod) : 'Kubernetes made no pod, as under a quota or a security policy';
    }
    // Fewer nodes than were asked for must not read as an accepted cluster.
    if (!named && running.size < request.count)
      throw new EnvironmentError(`only ${running.size} of ${request.count} pods started: ${whyNot()}`);
    return {
      nodes: [...running.keys()],
      refused: new Map(named?.filter((node) => !running.has(node)).map((node) => [node, whyNot(node)])),
      lineFor: (node, command) => [
        'kubectl',
        ...options,
        'exec',
        '--stdin',
        '--quiet',
        running.get(node) ?? '',
        '--',
        ...command,
      ],
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}
