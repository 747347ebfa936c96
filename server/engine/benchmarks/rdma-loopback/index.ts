import { LINK_DEADLINE_MS } from '../../kit/attempts.ts';
import { benchCodes, linkCodes } from '../../kit/codes.ts';
import { RAIL_KEYS } from '../../kit/layout.ts';
import { withLikelyCause } from '../../kit/likely-cause.ts';
import { isVerbsPort } from '../../kit/links.ts';
import { probedRails } from '../../kit/networks.ts';
import { partTest } from '../../kit/part-test.ts';
import { fabricPortsOf } from '../../kit/parts.ts';
import {
  GPU_WRITE,
  gpuMemoryOf,
  hasPerftest,
  measuresLatency,
  PERFTEST_TOOLS,
  perftestLimitsOf,
  rdmaEndOf,
  rdmaLimits,
  WRITE,
} from '../../kit/perftest.ts';
import { valuesOf } from '../../kit/readings.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { fabricPortCount, needsRdma } from '../../model/hardware.ts';
import { defineCodes, outcome, skip } from '../../model/outcome.ts';
import { namedPart } from '../../model/part.ts';
import { isProvisional, type Profile } from '../../model/profile.ts';
import type { Measured } from '../../model/reading.ts';
import { type LoopbackTask, loopbackKind } from './task.ts';

const codes = defineCodes({
  'rdma.gpu-memory': {
    meaning: 'perftest could not write from GPU memory. It only warns, since what NCCL does is judged by itself',
    remedy: "Check nvidia_peermem or DMA-BUF, the GPUs' compute mode, and that perftest was built for this CUDA.",
  },
  'rdma.loopback': {
    meaning: 'A port is slow, or fails, when it writes to itself, which involves no cable and no other node',
    remedy:
      "Check the adapter's PCIe link, its firmware and the CPU governor. If those are as on the others, have it replaced.",
  },
});

/** Without a firm limit, NCCL or perftest between nodes still measures every port. */
function isDemanded(profile: Profile): boolean {
  const stated = Object.keys(rdmaLimits.of(profile).loopback ?? {});
  return stated.some((key) => !isProvisional(profile, `rdma.loopback.${key}`));
}

const isEfa = (cohort: Cohort, node: string) => fabricPortsOf(cohort, node).some((port) => !isVerbsPort(port));

const ports = partTest<LoopbackTask>({
  id: 'rdma.loopback',
  title: 'Each port',
  task: loopbackKind,
  stage: 'loopback',
  partsOf: (cohort, node) =>
    cohort.memo(probedRails).map(({ name, part, portOf, obstacleOf }, rail) => ({
      part,
      key: String(rail),
      subject: `${portOf(node)} on ${name}`,
      place: { part: portOf(node), rail },
      obstacle: obstacleOf(node),
      // Slots differ, so a port is compared with the same one of other nodes.
      comparedBy: { [WRITE.figure]: name, [GPU_WRITE.figure]: name },
    })),
  limitsOn: (cohort) => perftestLimitsOf(cohort, 'loopback', [WRITE]),
  taskFor(cohort, node, inDoubt) {
    if (!hasPerftest(cohort, node) || isEfa(cohort, node)) return null;
    const ports = inDoubt
      .map(({ key }) => Number(key))
      .map((rail) => ({ rail, ...rdmaEndOf(cohort, node, rail), gpuMemory: gpuMemoryOf(cohort, node, rail) }));
    return {
      kind: 'loopback',
      members: [{ node, ports }],
      latency: measuresLatency(cohort, 'loopback'),
      deadlineMs: LINK_DEADLINE_MS,
    };
  },
});

function readingsOn(cohort: Cohort, node: string): Measured[] {
  return (cohort.memo(ports.analysisOf).parts.get(node) ?? []).flatMap(({ readings }) =>
    readings.map(({ measured }) => measured),
  );
}

export const hasWrittenFromGpu = (cohort: Cohort, node: string, rail: number): boolean =>
  valuesOf(
    readingsOn(cohort, node).filter(({ key }) => key === String(rail)),
    GPU_WRITE.figure,
  ).length > 0;

export const rdmaLoopback = defineBenchmark({
  ...ports.benchmark,
  summary:
    'Each fabric port writes to itself fast enough. Unless the profile has a firm limit on it, only where perftest is installed.',
  needs: [],
  dependsOn: ['gpu.idle', 'host.memlock'],
  limits: [rdmaLimits],
  codes: [codes, linkCodes, benchCodes],
  requiredBy: needsRdma,
  setUpBy: () => RAIL_KEYS,
  tools: () => PERFTEST_TOOLS,
  seconds: ({ profile, spec }) => fabricPortCount(profile) * (spec.plan === 'quick' ? 5 : 6),

  judge({ node, profile, cohort }) {
    if (isEfa(cohort, node)) return [skip('perftest cannot connect over this kind of port')];
    if (!hasPerftest(cohort, node)) {
      const message = 'perftest is not installed';
      return [isDemanded(profile) ? outcome([linkCodes.error('peer.failed', { message })]) : skip(message)];
    }
    const outcomes = ports.outcomesOn(cohort, node, (fault) =>
      codes.at(fault.severity, 'rdma.loopback', withLikelyCause(fault, 'adapter')),
    );
    const last = readingsOn(cohort, node)
      .sort((a, b) => a.attempt.round - b.attempt.round)
      .findLast(({ warning }) => warning);
    if (!last) return outcomes;
    const details = { message: `from GPU memory, ${last.warning}`, evidence: [`attempt ${last.id}`] };
    return [...outcomes, outcome([codes.warn('rdma.gpu-memory', details)], namedPart('GPU memory'))];
  },
});
