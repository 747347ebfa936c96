import type { Finding } from '../../../../shared/finding.ts';
import { benchCodes } from '../../kit/codes.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { ncclCodes, type PathFault, transportFinding } from '../../kit/nccl/findings.ts';
import { ncclKind, ncclTools, WORKER_START_SECONDS } from '../../kit/nccl/kind.ts';
import { namesOf, placeOf } from '../../kit/pair-outcome.ts';
import { pairRoundsOf, pairTest } from '../../kit/pair-test.ts';
import { RAIL_KEYS } from '../../kit/rails.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { defineCodes, outcome } from '../../model/outcome.ts';
import { pathFaultsOn, railGroupOf, railLimits } from './plan.ts';

const codes = defineCodes({
  'rail.bandwidth': {
    meaning: 'A port is slow with several partners that are fast with others',
    remedy: "Check the adapter's PCIe width and its error counters. Reseat or replace the cable, then the adapter.",
  },
});

const pairs = pairTest({
  id: 'rail',
  title: 'NCCL on each rail',
  task: ncclKind,
  path: 'gpu',
  noun: 'collectives',
  groupsOf: (cohort) => [railGroupOf(cohort)],
  findingFor: ({ symptom, severity, details }) =>
    symptom === 'slow'
      ? codes.at(severity, 'rail.bandwidth', details)
      : ncclCodes.at(severity, `nccl.${symptom}`, details),
});

export const rail = defineBenchmark({
  ...pairs.benchmark,
  summary: 'On each rail, an all-reduce with another node finishes, with the right data, over RDMA, fast enough.',
  needs: [],
  dependsOn: ['nccl.node', 'host.memlock'],
  spoiltBy: ['gpu.pcie', 'gpu.copies'],
  limits: [railLimits],
  codes: [codes, ncclCodes, benchCodes, fabricCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'nccl.rails.size', ...RAIL_KEYS],
  tools: ncclTools,
  seconds: (cohort) => WORKER_START_SECONDS + 2 * pairRoundsOf(cohort),
  judge(subject) {
    const { node, cohort } = subject;
    const rails = pairs.networksOf(cohort);
    return pairs.benchmark.judge(subject).map((judged, index) => {
      const [first] = pathFaultsOn(cohort, node, rails[index]?.rail);
      return first ? outcome([pathFinding(cohort, node, first.fault)], judged.part) : judged;
    });
  },
});

function pathFinding(cohort: Cohort, node: string, fault: PathFault): Finding {
  const rails = pairs.networksOf(cohort);
  const alike = rails.filter(({ rail }) => pathFaultsOn(cohort, node, rail)[0]?.fault === fault);
  const ids = alike.flatMap(({ rail }) => pathFaultsOn(cohort, node, rail).map(({ id }) => id));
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
