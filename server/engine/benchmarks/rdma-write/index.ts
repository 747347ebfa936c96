import { isPresent } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { accountOf, attemptsAt, defineTaskKind, historyOf, LINK_DEADLINE_MS, lacking } from '../../kit/attempts.ts';
import { benchCodes, linkCodes } from '../../kit/codes.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { RAIL_KEYS } from '../../kit/layout.ts';
import { railNetworks } from '../../kit/networks.ts';
import { openingFloor, type PairGroup, pairRoundsOf, pairTest } from '../../kit/pair-test.ts';
import {
  foundByPerftest,
  GPU_WRITE,
  gpuMemoryOf,
  LATENCY,
  measuresLatency,
  PERFTEST_TOOLS,
  perftestKind,
  perftestLimitsOf,
  type RdmaMember,
  rdmaLimits,
  rdmaMemberOf,
  rdmaSpec,
  rdmaTestsAsked,
  rdmaTestsIn,
  WRITE,
  withQueuePairs,
} from '../../kit/perftest.ts';
import { type Fault, shortMetricOf } from '../../kit/readings.ts';
import type { PairTest } from '../../locate/retests.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus, needsRdma } from '../../model/hardware.ts';
import { defineCodes } from '../../model/outcome.ts';
import type { BenchTask } from '../../model/run.ts';
import { hasWrittenFromGpu } from '../rdma-loopback/index.ts';

/** ib_write_bw each way, and ib_write_lat, from the second member to the first. */
interface RdmaTask extends BenchTask {
  kind: 'rdma';
  members: RdmaMember[];
  latency: boolean;
}

const rdmaKind = defineTaskKind<RdmaTask>({
  ...perftestKind,
  kind: 'rdma',
  listens: true,
  peersOf: ({ members, latency }) =>
    members.map((end, index) => ({ $case: 'rdma', rdma: rdmaSpec(end, index === 0, latency) })),
  measure(attempt) {
    const asked = rdmaTestsAsked(['write', 'write-back'], attempt.task.latency, attempt.task.members[1]?.gpuMemory);
    return [accountOf(attempt, lacking('rdmaLink'), () => foundByPerftest(asked, rdmaTestsIn(attempt.results[1])))];
  },
});

const codes = defineCodes({
  'rdma.bandwidth': {
    meaning: 'RDMA writes to or from a port are slow, with several partners that are fast with others',
    remedy:
      "Check the adapter's PCIe link, the CPU governor and the port's error counters. Reseat or replace the cable.",
  },
  'rdma.latency': {
    meaning: 'RDMA writes with a port take too long',
    remedy: "Check the CPU governor and idle states, and the adapter's NUMA node.",
  },
  'rdma.unreachable': {
    meaning: 'perftest fails or hangs with a port, while its partners work with others',
    remedy:
      'Refused connections likely mean a firewall; if there is none, suspect the BIOS or an unstable platform. For a completion error, check the GID, MTU and partition.',
  },
});

function groupsOf(cohort: Cohort): PairGroup<RdmaTask>[] {
  const attempts = attemptsAt(rdmaKind, cohort);
  const history = historyOf(rdmaKind, attempts);
  const writes = [WRITE, GPU_WRITE];
  const limits = [
    ...perftestLimitsOf(cohort, 'write', writes),
    ...writes.map(({ figure }) => openingFloor(figure, history.usable)),
  ];

  function taskFor({ pair, ...placement }: PairTest): RdmaTask {
    const { rail } = placement;
    // Only where it has worked in loopback: between two nodes, perftest's own trouble with CUDA would look like the port's.
    const gpus = pair.map((node) =>
      hasWrittenFromGpu(cohort, node, rail) ? gpuMemoryOf(cohort, node, rail) : undefined,
    );
    const members = pair.map((node, index) => ({
      ...rdmaMemberOf(cohort, node, rail),
      ...(gpus.every(isPresent) && { gpuMemory: gpus[index] }),
    }));
    return {
      kind: 'rdma',
      members: withQueuePairs(cohort, rail, members),
      latency: measuresLatency(cohort, 'write'),
      deadlineMs: LINK_DEADLINE_MS,
      ...placement,
    };
  }
  return [{ ...history, networks: railNetworks(cohort), attempts, limitsOn: () => limits, taskFor }];
}

function findingFor({ symptom, severity, details, readings }: Fault): Finding {
  const slowCode = shortMetricOf(readings)?.figure === LATENCY.figure ? 'rdma.latency' : 'rdma.bandwidth';
  return codes.at(severity, symptom === 'slow' ? slowCode : 'rdma.unreachable', details);
}

const pairs = pairTest({
  id: 'rdma.write',
  title: 'perftest on each rail',
  task: rdmaKind,
  path: 'cable',
  noun: 'RDMA writes',
  groupsOf,
  findingFor,
});

export const rdmaWrite = defineBenchmark({
  ...pairs.benchmark,
  summary:
    'On each rail, perftest writes each way with another node, within the limits. Where NCCL measures the rails, only if the profile states rdma.write.',
  needs: [],
  dependsOn: ['gpu.idle', 'host.memlock'],
  limits: [rdmaLimits],
  codes: [codes, linkCodes, benchCodes, fabricCodes],
  requiredBy: (profile) => needsRdma(profile) && (!needsGpus(profile) || rdmaLimits.of(profile).write !== undefined),
  setUpBy: () => RAIL_KEYS,
  tools: () => PERFTEST_TOOLS,
  seconds: (cohort) => 11 * pairRoundsOf(cohort),
});
