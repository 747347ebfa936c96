import { groupBy, isPresent, largestGroup, unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import type { Facts } from '../../shared/facts/index.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { median } from '../../shared/stats.ts';
import { formatSize } from '../../shared/units.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { cohortOfFacts } from '../engine/judge/cohort.ts';
import { SOFTWARE_KEYS, versionsOf } from '../engine/kit/versions.ts';
import { NO_PROFILE } from '../engine/model/profile.ts';
import { type Attempt, isBenchAttempt, type RunSpec } from '../engine/model/run.ts';

/** Floors are set this far below what the nodes usually reach, to leave room for noise. */
const FLOOR_SHARE = 0.9;
const MEMORY_SHARE = 0.98;

export interface DraftInput {
  name: string;
  spec: RunSpec;
  /** Fresh from the probes. */
  facts: Map<string, Facts>;
  /** The nodes' last runs. */
  attempts: Attempt[];
}

/** Drafts a profile that known-good nodes would pass, and that a node with less would not. */
export function draftProfile({ name, spec, facts, attempts }: DraftInput): Record<string, unknown> {
  const shapes = [...groupBy(facts, ([, own]) => JSON.stringify(hardwareOf(own)))];
  if (shapes.length > 1) {
    const kinds = shapes.map(([shape, nodes]) => `${compressHostlist(nodes.map(([node]) => node))} has ${shape}`);
    throw new InputError(`the nodes are not alike, so one profile cannot describe them:\n${kinds.join('\n')}`);
  }
  const hardware: ReturnType<typeof hardwareOf> = JSON.parse(shapes[0]?.[0] ?? '{}');
  const profile = { ...NO_PROFILE, ...hardware };
  const cohort = cohortOfFacts(CATALOGUE, spec, profile, (node) => facts.get(node) ?? {});
  const inventories = spec.nodes.map((node) => versionsOf(cohort, node));
  const versions = SOFTWARE_KEYS.filter((key) => inventories.every((each) => each[key].length > 0)).map((key) => [
    key,
    unique(inventories.flatMap((each) => each[key])),
  ]);

  const hosts = [...facts.values()].map(({ host }) => host?.value);
  const least = (values: (number | null | undefined)[], share: number) =>
    values.every(isPresent) ? Math.floor(Math.min(...values) * share) || undefined : undefined;
  const node = floorOf(attempts, 'node', spec.nodes);
  const rails = floorOf(attempts, 'pairs', spec.nodes);
  const limits = {
    ...hardware,
    versions: Object.fromEntries(versions),
    host: {
      minCpus: least(
        hosts.map((host) => host?.cpu.count),
        1,
      ),
      minMemoryGiB: least(
        hosts.map((host) => host?.memoryGiB),
        MEMORY_SHARE,
      ),
    },
    nccl:
      node || rails
        ? {
            node: node && { size: node.size, minBusbwGBps: { all_reduce: node.GBps } },
            rails: rails && { size: rails.size, minBusbwGBps: rails.GBps },
          }
        : undefined,
  };
  const hostlist = compressHostlist(spec.nodes);
  const sourceOf = (section: string) =>
    section === 'nccl'
      ? `${FLOOR_SHARE * 100}% of the median in the last runs of ${hostlist}`
      : `As found on ${hostlist}`;
  const sections = Object.entries(limits).filter(([, section]) => section);
  return {
    name,
    description: `Drafted from ${hostlist}`,
    ...limits,
    sources: Object.fromEntries(sections.map(([section]) => [section, sourceOf(section)])),
  };
}

function hardwareOf(facts: Facts) {
  const gpus = facts.gpus?.value?.gpus ?? [];
  const shared = <T>(values: (T | null)[]) => (unique(values).length === 1 ? (values[0] ?? undefined) : undefined);
  const links = facts.nvlink?.value?.gpus.map((gpu) => gpu.links.filter(({ active }) => active).length) ?? [];
  // The fabric is taken to be the largest set of like ports, and the fastest of those that tie.
  const active = (facts.rdma?.value?.ports ?? [])
    .filter(({ state }) => state === 'ACTIVE')
    .sort((a, b) => (b.rateGbps ?? 0) - (a.rateGbps ?? 0));
  const ports = largestGroup(active, ({ linkLayer, rateGbps }) => `${linkLayer} ${rateGbps}`);
  return {
    gpus: {
      count: gpus.length,
      model: shared(gpus.map(({ model }) => model)),
      pcieWidth: shared(gpus.map(({ pcie }) => pcie.width)),
      ecc: shared(gpus.map(({ ecc }) => ecc.enabled)),
      mig: shared(gpus.map(({ mig }) => mig)),
    },
    nvlink: shared(links) ? { links: shared(links) } : undefined,
    rdma: {
      // More like ports than GPUs means that some are for storage.
      ports: Math.min(ports.length, gpus.length || ports.length),
      rateGbps: ports[0]?.rateGbps ?? undefined,
      linkLayer: ports[0]?.linkLayer ?? undefined,
    },
  };
}

function floorOf(attempts: Attempt[], stage: string, nodes: readonly string[]) {
  const wanted = new Set(nodes);
  const own = attempts.filter(
    (attempt) => attempt.stage === stage && attempt.results.every(({ node }) => wanted.has(node)),
  );
  const figures = own
    .filter(isBenchAttempt)
    .flatMap((attempt) => CATALOGUE.kindOf(attempt.task).measure(attempt))
    .flatMap(({ sizes }) => sizes?.findLast(({ collective }) => collective === 'all_reduce') ?? []);
  const alike = largestGroup(figures, ({ sizeBytes }) => String(sizeBytes));
  const GBps = Number((FLOOR_SHARE * median(alike.map(({ busbwGBps }) => busbwGBps))).toPrecision(3));
  return alike[0] && GBps > 0 ? { size: formatSize(alike[0].sizeBytes).replace(' ', ''), GBps } : undefined;
}
