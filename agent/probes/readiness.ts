import { findJson, integerAt, valueAt } from '../../shared/formats/json.ts';
import { sum } from '../../shared/stats.ts';
import { oneLine } from '../../shared/text.ts';
import { probeGpus } from './gpus.ts';
import { type CommandLine, type Probe, unparsed } from './probe.ts';

const CONTAINER = 'gpugate-probe';
const CONTAINER_DEADLINE_SECONDS = 120;
/** The runtime works, but cannot lend GPUs. Any other failure, such as a missing image, says nothing of the node. */
const NO_GPU_SUPPORT =
  /could not select device driver|nvidia-container-cli|Failed to initialize NVML|No devices (were )?found|CDI/;

export const probeContainer: Probe<'container'> = async (reader) => {
  if (!reader.config.container) {
    return { error: { cause: 'missing', message: "the agent's config names no container.image to test with" } };
  }
  const { runtime, image, namespace } = reader.config.container;
  const { value: seen, error: driverError } = await reader.resultOf(probeGpus);
  if (driverError) return { error: driverError };

  const eachGpu = seen.gpus.flatMap(({ index }) => ['--gpus', String(index)]);
  const command: CommandLine =
    runtime === 'docker'
      ? [
          'docker',
          'run',
          '--rm',
          '--name',
          CONTAINER,
          '--pull',
          'never',
          '--network',
          'none',
          '--gpus',
          'all',
          '--entrypoint',
          'nvidia-smi',
          image,
          '-L',
        ]
      : ['ctr', '-n', namespace, 'run', '--rm', ...eachGpu, image, CONTAINER, 'nvidia-smi', '-L'];
  const { value, error } = await reader.run(command, CONTAINER_DEADLINE_SECONDS);
  if (error?.cause === 'timeout' || /already (in use|exists)/.test(value?.stderr ?? '')) {
    // Killing the client leaves the container. Its fixed name keeps a second from starting until it is gone.
    const ctr = (...args: string[]): CommandLine => ['ctr', '-n', namespace, ...args, CONTAINER];
    const removals: CommandLine[] =
      runtime === 'docker' ? [['docker', 'rm', '-f', CONTAINER]] : [ctr('task', 'rm', '-f'), ctr('container', 'rm')];
    for (const removal of removals) await reader.run(removal);
  }
  if (error) return { error };
  const gpus = value.stdout.match(/^GPU \d+: /gm)?.length ?? 0;
  const output = value.stderr + value.stdout;
  if (gpus === 0 && !NO_GPU_SUPPORT.test(output)) return unparsed(command[0], value);
  return { value: { gpus, detail: gpus > 0 ? image : oneLine(output, 200) } };
};

export const probeSlurm: Probe<'slurm'> = (reader) =>
  reader.parse(
    (stdout) => {
      const gres = /\bGres=(\S+)/.exec(stdout)?.[1];
      if (gres === undefined) return null;
      // Such as gpu:h100:4(S:0,2),gpu:h100:4(S:1),shard:64.
      const counts = gres
        .replace(/\([^)]*\)/g, '')
        .split(',')
        .map((each) => Number(/^gpu:(?:.*:)?(\d{1,6})$/.exec(each)?.[1] ?? 0));
      return { gpus: sum(counts), detail: `Gres=${gres}` };
    },
    'scontrol',
    'show',
    'node',
    reader.name,
  );

export const probeKubernetes: Probe<'kubernetes'> = (reader) => {
  const { kubeconfig, nodeName = reader.name } = reader.config.kubernetes;
  return reader.parse(
    (stdout) => {
      const allocatable = valueAt(findJson(stdout)[0]?.value, 'status', 'allocatable');
      return allocatable
        ? { gpus: integerAt(allocatable, 'nvidia.com/gpu') ?? 0, detail: 'allocatable nvidia.com/gpu' }
        : null;
    },
    'kubectl',
    ...(kubeconfig ? ['--kubeconfig', kubeconfig] : []),
    ...['get', 'node', nodeName, '-o', 'json'],
  );
};

export const probeSiteChecks: Probe<'siteChecks'> = async (reader) => {
  const checks = reader.config.siteChecks.map(async ({ name, command, deadlineSeconds, warningFails }) => {
    const { value, error } = await reader.run(command, deadlineSeconds, `the site check ${name}`);
    // By Nagios's convention the first line is the summary, and what follows "|" is performance data.
    const summary = error ? error.message : ((value.stdout.trim() || value.stderr.trim()).split(/[\n|]/, 1)[0] ?? '');
    return { name, exitCode: value?.exitCode ?? null, warningFails, output: oneLine(summary) };
  });
  return { value: { checks: await Promise.all(checks) } };
};
