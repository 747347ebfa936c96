import type { NcclTestsRun } from '../../../shared/facts/nccl-tests.ts';
import { wrongElements } from '../../../shared/formats/nccl-tests.ts';
import { roundTo } from '../../../shared/stats.ts';
import { plural } from '../../../shared/text.ts';
import { formatSize } from '../../../shared/units.ts';
import { allNodesFloors, allNodesLimits } from '../benchmarks/nccl-all-nodes/index.ts';
import { nodeFloors, nodeLimits } from '../benchmarks/nccl-node/index.ts';
import { railFloors, railLimits } from '../benchmarks/nccl-rail/plan.ts';
import { savedCodes, statusFinding } from '../kit/codes.ts';
import { ncclCodes } from '../kit/nccl/findings.ts';
import { withoutNvls } from '../kit/nccl/limits.ts';
import { describeLimit } from '../kit/readings.ts';
import { defineCheck } from '../model/check.ts';
import { gpuHardware, rdmaHardware } from '../model/hardware.ts';
import { defineCodes, type MaybeFinding, outcome } from '../model/outcome.ts';
import { bytesOf, type Profile } from '../model/profile.ts';

const codes = defineCodes({
  'nccl-tests.ran-alone': {
    meaning: 'Each process under mpirun or srun ran a test of its own, so nothing crossed the network',
    remedy: "Build nccl-tests with MPI=1, and launch it with that MPI's own launcher.",
  },
});

export const savedNcclTests = defineCheck({
  id: 'saved.nccl-tests',
  summary: "Each nccl-tests run finished, as one job, with the right data, above the profile's floor for its shape.",
  savedOnly: true,
  needs: ['ncclTests'],
  dependsOn: [],
  limits: [],
  codes: [codes, savedCodes, ncclCodes],
  judge({ node, facts: { ncclTests }, profile, cohort }) {
    const isRing = cohort.factsOf(node).ncclLog?.value?.nvlsChannels === 0;
    const loners = ncclTests.runs.filter(({ ranAlone }) => ranAlone).length;
    const findings = ncclTests.runs.flatMap((run, index) => {
      const subject = `${ncclTests.runs.length > 1 ? `run ${index + 1}` : 'the run'}${run.collective ? ` (${run.collective})` : ''}`;
      const wrong = Math.max(wrongElements(run.rows) ?? 0, run.outOfBounds ?? 0);
      if (wrong > 0) {
        return ncclCodes.fail('nccl.wrong-data', {
          observed: wrong,
          expected: 0,
          message: `${subject} returned ${plural(wrong, 'wrong value')}`,
        });
      }
      return [
        statusFinding(subject, run.status, run.errors[0]),
        run.validation === false &&
          savedCodes.warn('saved.unjudged', { message: `${subject} did not check its data; use -c 1` }),
        run.status === 'ok' && !run.ranAlone && floorFinding(run, subject, profile, isRing),
      ];
    });
    return [
      outcome([
        loners && codes.fail('nccl-tests.ran-alone', { message: `${plural(loners, 'process')} each ran alone` }),
        ...findings,
      ]),
    ];
  },
});

/** A floor holds only for its own collective, size and shape. */
function limitsFor({ ranks, hosts, groups }: NcclTestsRun, profile: Profile, isRing: boolean) {
  const rateGbps = rdmaHardware.of(profile).rateGbps ?? null;
  const wholeNodes = groups <= 1 && ranks === hosts.length * (gpuHardware.of(profile).count ?? 0);
  if (groups <= 1 && ranks === 2 && hosts.length === 2)
    return { floors: railFloors(profile, rateGbps), ...railLimits.of(profile).rails };
  if (!wholeNodes) return null;
  return hosts.length === 1
    ? {
        floors: isRing ? withoutNvls(profile, nodeFloors(profile)) : nodeFloors(profile),
        ...nodeLimits.of(profile).node,
      }
    : { floors: allNodesFloors(profile, rateGbps), ...allNodesLimits.of(profile).allNodes };
}

function floorFinding(run: NcclTestsRun, subject: string, profile: Profile, isRing: boolean): MaybeFinding {
  if (!profile.name) return null;
  const limits = limitsFor(run, profile, isRing);
  const floors = (limits?.floors ?? [])
    .filter(({ figure }) => figure === run.collective)
    .sort((a, b) => Number(a.provisional) - Number(b.provisional) || b.value - a.value);
  if (!limits || floors.length === 0) {
    const shape = `${plural(run.ranks, 'rank')} on ${plural(run.hosts.length, 'host')}`;
    return savedCodes.warn('saved.unjudged', { message: `${profile.name} has no floor for ${subject} with ${shape}` });
  }

  // The footer's average depends on the sweep, so the named size is judged: the first row that reaches it.
  const sizeBytes = bytesOf(limits.size);
  const row = run.rows.find((each) => each.sizeBytes >= 0.99 * sizeBytes) ?? run.rows.at(-1);
  const observed = Math.max(row?.outOfPlace.busbwGBps ?? 0, row?.inPlace.busbwGBps ?? 0);
  const floor = floors.find(({ value }) => observed < value);
  if (!floor) return null;
  const expected = roundTo(floor.value, 2);
  if (!row || row.sizeBytes < 0.99 * sizeBytes) {
    const message = `${subject} ends at ${observed} GB/s, before the ${formatSize(sizeBytes)} at which the floor of ${expected} holds`;
    return savedCodes.at(floor.provisional ? 'warn' : 'error', 'saved.unjudged', { message });
  }
  const message = `${subject} reaches ${observed} GB/s at ${formatSize(row.sizeBytes)}, ${describeLimit(floor)}`;
  return savedCodes.at(floor.provisional ? 'warn' : 'fail', 'saved.slow', {
    observed,
    expected,
    unit: 'GB/s',
    message,
  });
}
