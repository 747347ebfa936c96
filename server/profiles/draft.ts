import { groupBy, isPresent, largestGroup, unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import type { Facts } from '../../shared/facts/index.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { median } from '../../shared/stats.ts';
import { formatSize } from '../../shared/units.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { cohortOfFacts } from '../engine/judge/cohort.ts';
import { attemptsAt } from '../engine/kit/attempts.ts';
import { guessFabric, usualGbpsOf } from '../engine/kit/fabric-ports.ts';
import { cliqueOf, isNvswitchBoard } from '../engine/kit/gpu-board.ts';
import { isInUse, isVerbsPort } from '../engine/kit/links.ts';
import { ncclKind } from '../engine/kit/nccl/kind.ts';
import { ranksOf } from '../engine/kit/nccl/measure.ts';
import type { NcclMember } from '../engine/kit/nccl/task.ts';
import { SOFTWARE_KEYS, versionsOf } from '../engine/kit/versions.ts';
import { NO_PROFILE } from '../engine/model/profile.ts';
import type { BenchTask } from '../engine/model/run.ts';
import { type Attempt, isBenchAttempt, type RunSpec } from '../engine/model/run.ts';

/** Floors are set this far below what the nodes usually reach, to leave room for noise. */
const FLOOR_SHARE = 0.9;
const MEMORY_SHARE = 0.98;
/** Of the line rate, until a run has measured the rails. */
const UNMEASURED_SHARE = 0.5;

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
  const unclear = [...facts].filter(([, own]) => {
    const { count, ports } = guessFabric(own);
    return count !== ports.length && ports.some(isInUse);
  });
  if (unclear.length > 0)
    throw new InputError(
      `it cannot be told which ports of ${compressHostlist(unclear.map(([node]) => node))} are the fabric: \`gpugate run\` on them prints a profile to correct`,
    );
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
  const wanted = new Set(spec.nodes);
  const own = attempts.filter(isBenchAttempt).filter(({ results }) => results.every(({ node }) => wanted.has(node)));
  // A pair that was left to choose its own ports has used them all, and a detour says nothing of the port.
  const isPinned = ({ ports, isDetour }: NcclMember) => ports.length === Math.min(1, hardware.rdma.ports) && !isDetour;
  const onRails = attemptsAt(ncclKind, { attempts: own }).filter(
    ({ task }) => task.rail !== undefined && task.members.every(isPinned),
  );
  const [node, rails, rack] = [
    own.filter(({ stage }) => stage === 'node'),
    onRails,
    own.filter(({ stage }) => stage === 'rack'),
  ].map(floorOf);
  const isFabric = hardware.rdma.ports > 0 && hardware.gpus.count > 0;
  const isDirect =
    onRails.length > 0
      ? onRails.every(({ results }) => results.flatMap(ranksOf).every(({ log }) => log.gdrdma))
      : [...facts.values()].every(isNvswitchBoard);
  const nccl = {
    gpuDirect: isFabric && !isDirect ? false : undefined,
    node: node && { size: node.size, minBusbwGBps: { all_reduce: node.GBps } },
    rails: rails
      ? { size: rails.size, minBusbwGBps: rails.GBps }
      : isFabric
        ? { minShare: UNMEASURED_SHARE }
        : undefined,
    rack: rack && { size: rack.size, minBusbwGBps: { all_reduce: rack.GBps } },
  };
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
    nccl: Object.values(nccl).some(isPresent) ? nccl : undefined,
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
    ...(isFabric && !rails && { provisional: ['nccl.rails.minShare'] }),
    sources: Object.fromEntries(sections.map(([section]) => [section, sourceOf(section)])),
  };
}

function hardwareOf(facts: Facts) {
  const gpus = facts.gpus?.value?.gpus ?? [];
  const shared = <T>(values: (T | null)[]) => (unique(values).length === 1 ? (values[0] ?? undefined) : undefined);
  const links = facts.nvlink?.value?.gpus.map((gpu) => gpu.links.filter(({ active }) => active).length) ?? [];
  const { ports, count } = guessFabric(facts);
  const fabric = count ? ports : [];
  const { linkLayer } = fabric.find(isVerbsPort) ?? {};
  return {
    gpus: {
      count: gpus.length,
      model: shared(gpus.map(({ model }) => model)),
      pcieWidth: shared(gpus.map(({ pcie }) => pcie.width)),
      ecc: shared(gpus.map(({ ecc }) => ecc.enabled)),
      mig: shared(gpus.map(({ mig }) => mig)),
    },
    nvlink: shared(links) ? { links: shared(links), rack: cliqueOf(facts) ? true : undefined } : undefined,
    rdma: { ports: fabric.length, rateGbps: usualGbpsOf(fabric) ?? undefined, linkLayer: linkLayer ?? undefined },
  };
}

function floorOf(attempts: Attempt<BenchTask>[]) {
  const figures = attempts
    .flatMap((attempt) => CATALOGUE.kindOf(attempt.task).measure(attempt))
    .flatMap(({ sizes }) => sizes?.findLast(({ collective }) => collective === 'all_reduce') ?? []);
  const alike = largestGroup(figures, ({ sizeBytes }) => String(sizeBytes));
  const GBps = Number((FLOOR_SHARE * median(alike.map(({ busbwGBps }) => busbwGBps))).toPrecision(3));
  return alike[0] && GBps > 0 ? { size: formatSize(alike[0].sizeBytes).replace(' ', ''), GBps } : undefined;
}
