import { groupsOf, unique } from '../../../../shared/collections.ts';
import { required } from '../../../../shared/errors.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { benchCodes } from '../../kit/codes.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { RAIL_KEYS, railsOn } from '../../kit/layout.ts';
import { ncclCodes, type PathFault, transportFinding, withLack } from '../../kit/nccl/findings.ts';
import { ncclKind, ncclTools, WORKER_START_SECONDS } from '../../kit/nccl/kind.ts';
import { ranksOf } from '../../kit/nccl/measure.ts';
import type { TestedNetwork } from '../../kit/pair-outcome.ts';
import { namesOf, placeOf } from '../../kit/pair-outcome.ts';
import { pairRoundsOf, pairTest } from '../../kit/pair-test.ts';
import { gpuName } from '../../kit/parts.ts';
import type { Fault } from '../../kit/readings.ts';
import { CHEAP_ROUNDS } from '../../locate/opening.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import type { FindingDetails } from '../../model/outcome.ts';
import { defineCodes, outcome, WORST_FIRST } from '../../model/outcome.ts';
import { pathFaultsOn, railGroupsOf, railLimits, turnsOf } from './plan.ts';

const codes = defineCodes({
  'rail.bandwidth': {
    meaning: 'A port is slow with several partners that are fast with others',
    remedy: "Check the adapter's PCIe width and its error counters. Reseat or replace the cable, then the adapter.",
  },
});

/** Where the port is fast from another GPU, this one's path is at fault. */
function explain(
  { cohort, node, symptom, details }: Omit<Fault, 'severity'>,
  { rail = 0, way = 0 }: TestedNetwork,
): FindingDetails | undefined {
  const { ways = [] } = railsOn(cohort, node)[rail] ?? {};
  const isFast = (other: TestedNetwork) =>
    other.rail === rail && !ways[other.way ?? 0]?.isDetour && other.conclusions.ports.get(node)?.state === 'good';
  const gpu = cohort.factsOf(node).gpus?.value?.gpus.find(({ pciAddress }) => pciAddress === ways[way]?.gpuAddress);
  if (symptom !== 'slow' || !gpu || !pairs.networksOf(cohort).some(isFast)) return undefined;
  return {
    ...details,
    part: gpuName(gpu),
    message: `from ${gpuName(gpu)}, ${details.message}; the port is fast from another GPU`,
    remedy: "Check this GPU's PCIe link, and ACS on the bridges between it and the adapter.",
  };
}

const pairs = pairTest({
  id: 'rail',
  title: 'NCCL on each rail',
  task: ncclKind,
  rounds: CHEAP_ROUNDS,
  path: 'gpu',
  noun: 'collectives',
  groupsOf: railGroupsOf,
  explain,
  findingFor: ({ symptom, severity, details }) =>
    symptom === 'slow'
      ? codes.at(severity, 'rail.bandwidth', details)
      : ncclCodes.at(severity, `nccl.${symptom}`, details),
});

export const rail = defineBenchmark({
  ...pairs.benchmark,
  summary:
    'On each rail, from each of its GPUs, an all-reduce with another node finishes, with the right data, over RDMA, fast enough.',
  needs: [],
  dependsOn: ['nccl.node', 'host.memlock', 'rdma.layout'],
  spoiltBy: ['gpu.pcie', 'gpu.copies'],
  limits: [railLimits],
  codes: [codes, ncclCodes, benchCodes, fabricCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'nccl.rails.size', ...RAIL_KEYS],
  tools: ncclTools,
  seconds: (cohort) => cohort.memo(turnsOf).length * (WORKER_START_SECONDS + 2 * pairRoundsOf(cohort, CHEAP_ROUNDS)),
  judge(subject) {
    const { node, cohort } = subject;
    const networks = pairs.networksOf(cohort);
    const byWay = pairs.benchmark
      .judge(subject)
      .map((judged, index) => ({ judged, ...required(networks[index], 'the rail') }));
    // Other nodes may have more GPUs on a rail.
    const own = byWay.filter(({ rail = 0, way }) => !way || railsOn(cohort, node)[rail]?.ways[way]);
    return groupsOf(
      own.sort((a, b) => (a.rail ?? 0) - (b.rail ?? 0)),
      ({ rail }) => rail,
    ).map((ways) => {
      const [{ rail, part }] = ways;
      const [first] = pathFaultsOn(cohort, node, rail);
      if (first)
        return outcome(
          [
            withLack(
              pathFinding(cohort, node, first.fault),
              ranksOf(first.result).map(({ log }) => log),
            ),
          ],
          part,
        );
      // A rail is as good as its worst way.
      return required(
        ways
          .map(({ judged }) => judged)
          .sort((a, b) => WORST_FIRST.indexOf(a.result) - WORST_FIRST.indexOf(b.result))[0],
        'a way',
      );
    });
  },
});

function pathFinding(cohort: Cohort, node: string, fault: PathFault): Finding {
  const rails = pairs.networksOf(cohort);
  const alike = rails.filter(({ rail }) => pathFaultsOn(cohort, node, rail)[0]?.fault === fault);
  const ids = unique(alike.flatMap(({ rail }) => pathFaultsOn(cohort, node, rail).map(({ id }) => id)));
  const place = placeOf(alike, node);
  if (fault === 'no-gpudirect') {
    const evidence = ids.map((id) => `attempt ${id}: no channel in NCCL's log has GDRDMA`);
    return ncclCodes.fail('nccl.gpudirect', {
      ...place,
      message: `NCCL did not use GPUDirect RDMA on ${namesOf(alike)}`,
      evidence,
    });
  }
  // NCCL skips a port that is down. Where its other rails had RDMA, this link may have dropped and come back.
  const hasRdma = rails.some(({ conclusions }) => conclusions.ports.get(node)?.readings.length);
  const remedy = 'The link probably dropped for a while during the run. Check its cable, and run again.';
  return { ...transportFinding(ids, place), ...(hasRdma && { severity: 'error', remedy }) };
}
