import { z } from 'zod';
import { accountOf, defineTaskKind } from '../../kit/attempts.ts';
import { agentCodes, benchCodes } from '../../kit/codes.ts';
import { partTest } from '../../kit/part-test.ts';
import { profileFloor } from '../../kit/readings.ts';
import { because } from '../../model/cause.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { type Metric, measuredAs } from '../../model/metric.ts';
import { defineCodes, skip, unmeasured } from '../../model/outcome.ts';
import { namedPart } from '../../model/part.ts';
import { defineLimits, type Profile } from '../../model/profile.ts';
import type { BenchTask } from '../../model/run.ts';

const limits = defineLimits('host', {
  minMemoryGBps: z.number().positive().optional().describe("The floor for each NUMA node's memory, in STREAM's triad"),
});

const codes = defineCodes({
  'host.memory-bandwidth': {
    meaning: "A NUMA node's memory is slow",
    remedy:
      "Check that every channel has its DIMM (`dmidecode -t memory`), and the BIOS's memory speed, interleaving and power profile.",
  },
});

interface MemoryTask extends BenchTask {
  kind: 'host-memory';
  members: [{ node: string }];
  numaNodes: number[];
}

const TRIAD: Metric = { figure: 'triadGBps', label: "STREAM's triad", unit: 'GB/s', better: 'more' };

const nameOf = (id: number) => `NUMA node ${id}`;
/** Released agents list none. */
const numaNodesOf = (cohort: Cohort, node = '') => cohort.factsOf(node).tools?.value?.numaNodes ?? [];
const hasFloor = (profile: Profile) => limits.of(profile).minMemoryGBps !== undefined;

const memoryKind = defineTaskKind<MemoryTask>({
  kind: 'host-memory',
  metrics: [TRIAD],
  peersOf: ({ numaNodes }) => [{ $case: 'hostMemory', hostMemory: { numaNodes } }],
  toolError: (details) => agentCodes.error('probe.failed', details),
  countersOf: () => ['bootLog'],
  measure(attempt) {
    const { value, error } = attempt.results[0]?.facts.hostMemory ?? {};
    return attempt.task.numaNodes.map((id) => {
      const { rate, message } = value?.numaNodes.find((each) => each.id === id) ?? {};
      const flaw = rate ? null : (error?.message ?? message ?? 'it gave no result');
      const values = rate ? [{ ...measuredAs(TRIAD, rate.GBps), part: nameOf(id) }] : [];
      const account = accountOf(
        attempt,
        () => flaw,
        () => ({ trouble: null, values }),
      );
      return { ...account, key: nameOf(id) };
    });
  },
});

const test = partTest<MemoryTask>({
  id: 'host.memory',
  title: "Each NUMA node's memory",
  task: memoryKind,
  stage: 'host-memory',
  partsOf(cohort, node) {
    const ids = numaNodesOf(cohort, node);
    const model = cohort.factsOf(node).host?.value?.cpu.model;
    const comparedBy = model ? { [TRIAD.figure]: `${model} ${ids.length}` } : {};
    return ids.map(nameOf).map((name) => ({
      part: namedPart(name),
      key: name,
      subject: `the memory of ${name}`,
      place: { part: name },
      comparedBy,
    }));
  },
  limitsOn: ({ profile }) =>
    profileFloor(profile, 'host.minMemoryGBps', TRIAD.figure, limits.of(profile).minMemoryGBps),
  taskFor: (cohort, node, inDoubt) => ({
    kind: 'host-memory',
    members: [{ node }],
    numaNodes: numaNodesOf(cohort, node).filter((id) => inDoubt.some(({ key }) => key === nameOf(id))),
    deadlineMs: 60_000,
  }),
});

export const hostMemory = defineBenchmark({
  ...test.benchmark,
  summary: "Each NUMA node's memory is as fast as that of like nodes, and reaches any floor.",
  plan: 'standard',
  needs: [],
  dependsOn: ['gpu.idle'],
  limits: [limits],
  codes: [codes, benchCodes],
  requiredBy: hasFloor,
  alsoRuns: needsGpus,
  setUpBy: () => [],
  tools: () => [],
  seconds: (cohort) => 2 * numaNodesOf(cohort, cohort.nodes[0]).length,
  judge({ cohort, node, profile }) {
    const judged = test.outcomesOn(cohort, node, ({ severity, details }) =>
      codes.at(severity, 'host.memory-bandwidth', details),
    );
    const none = 'the node lists no NUMA nodes, or its agent is too old';
    if (judged.length === 0) return [hasFloor(profile) ? unmeasured(because(none)) : skip(none)];
    return judged.map((each) =>
      each.result === 'error' && !hasFloor(profile)
        ? skip(each.findings[0]?.message ?? 'it was not measured', each.part)
        : each,
    );
  },
});
