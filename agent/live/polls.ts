import { every } from '../../shared/clock.ts';
import type { Facts } from '../../shared/facts/index.ts';
import { POLLED_FACTS, PORT_ERRORS, portErrorsDigestOf, steadyDigestOf } from '../../shared/live.ts';
import type { NodeOptions } from '../config.ts';
import type { HostFiles } from '../host/host.ts';
import { createLightProbes } from './light-probes.ts';

/** Repeats the cheap probes, each at its own pace, so that a slow driver does not hide a lost port. */
export function createPolls(node: NodeOptions, isLeased: () => boolean, onNews: () => void) {
  const { host } = node;
  const probes = createLightProbes(node);
  const digests: Record<string, string> = {};
  const running = new Set<string>();
  const reading = { digests, workingGpus: null as number | null, busy: false };
  let timer = { intervalMs: 0, stop: () => {} };

  async function poll(kind: (typeof POLLED_FACTS)[number]): Promise<void> {
    const wasLeased = isLeased();
    const facts = await probes.read(kind);
    const before = JSON.stringify(reading);
    if (kind === 'gpus') {
      reading.workingGpus = facts.gpus?.value?.gpus.filter(({ lost }) => !lost).length ?? null;
      // Our own benchmarks are no job.
      reading.busy =
        !wasLeased &&
        !isLeased() &&
        (hasGpuWork(facts) || (await hasJobStep(host.files, await probes.stepDaemonPids())));
    }
    if (kind === 'rdma') digests[PORT_ERRORS] = portErrorsDigestOf(facts);
    digests[kind] = steadyDigestOf(kind, facts);
    if (JSON.stringify(reading) !== before) onNews();
  }

  function pollAll(): void {
    for (const kind of POLLED_FACTS.filter((each) => !running.has(each))) {
      running.add(kind);
      poll(kind).finally(() => running.delete(kind));
    }
  }

  return {
    reading,
    /** 0 stops them. */
    setInterval(intervalMs: number): void {
      if (intervalMs === timer.intervalMs) return;
      timer.stop();
      timer = { intervalMs, stop: intervalMs > 0 ? every(host.clock, intervalMs, pollAll) : () => {} };
      if (intervalMs > 0) pollAll();
      else Object.assign(reading, { workingGpus: null, busy: false });
    },
  };
}

const hasGpuWork = ({ gpus }: Facts): boolean =>
  gpus?.value?.gpus.some(({ processes }) => processes?.some(({ compute }) => compute)) ?? false;

/** A step's daemon names its job. Under cgroup v2 another one, with no job, is always there. */
async function hasJobStep(files: HostFiles, daemonPids: readonly string[]): Promise<boolean> {
  const titles = await Promise.all(daemonPids.map((pid) => files.read(`/proc/${pid}/cmdline`)));
  return titles.some(({ value }) => /\[\d/.test(value?.toString() ?? ''));
}
