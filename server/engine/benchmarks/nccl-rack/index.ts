import { z } from 'zod';
import { groupBy } from '../../../../shared/collections.ts';
import { attemptsAt, historyOf } from '../../kit/attempts.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { layoutOf } from '../../kit/layout.ts';
import { ncclCodes } from '../../kit/nccl/findings.ts';
import { groupTest } from '../../kit/nccl/group-test.ts';
import { ncclKind } from '../../kit/nccl/kind.ts';
import { collectiveFloors, collectiveLimits, withoutNvls } from '../../kit/nccl/limits.ts';
import { lacksNvls } from '../../kit/nccl/measure.ts';
import { ncclTaskOf, stepsOf, wholeNode } from '../../kit/nccl/task.ts';
import { because } from '../../model/cause.ts';
import type { Cohort } from '../../model/check.ts';
import { defineBenchmark } from '../../model/check.ts';
import { isRack } from '../../model/hardware.ts';
import { defineCodes, skip, unmeasured } from '../../model/outcome.ts';
import { defineLimits } from '../../model/profile.ts';

const limits = defineLimits('nccl', { rack: z.strictObject(collectiveLimits(['all_reduce'])).prefault({}) });

const codes = defineCodes({
  'nccl.rack-bandwidth': {
    meaning: 'The tray is fast by itself, but slows every group that it joins over NVLink',
    remedy:
      "Reseat the tray, check its cartridge's connectors, and read the NVLink switches' error counters for its ports.",
  },
  'fabric.rack': {
    meaning: 'Over NVLink, a whole rack is slow or fails, and no smaller group shows which tray is to blame',
    remedy: "Check the rack's NVLink switch trays and their manager.",
  },
});

const historyIn = (cohort: Cohort) =>
  historyOf(
    ncclKind,
    attemptsAt(ncclKind, cohort).filter(({ task }) => task.overNvlink),
  );

const racks = groupTest({
  id: 'nccl.rack',
  stage: 'rack',
  setsOf: (cohort, survivors) =>
    [...groupBy(survivors, (node) => layoutOf(cohort, node).clique)].map(([clique, nodes]) => ({
      name: `the rack ${clique}`,
      nodes,
    })),
  historyOf: historyIn,
  limitsOn({ profile }, measured) {
    const floors = collectiveFloors(profile, 'nccl.rack.minBusbwGBps', limits.of(profile).rack.minBusbwGBps);
    return lacksNvls(measured) ? withoutNvls(profile, floors) : floors;
  },
  taskFor(cohort, nodes, isWhole) {
    const { rack } = limits.of(cohort.profile);
    const members = nodes.map((node) => ({ ...wholeNode(cohort, node), ports: [] }));
    const task = ncclTaskOf(cohort, members, stepsOf(cohort, rack, isWhole), { NCCL_MNNVL_ENABLE: 1, ...rack.env });
    return { ...task, overNvlink: true };
  },
  slowNode(details, cohort, node) {
    const tray = cohort.factsOf(node).gpus?.value?.gpus[0]?.fabric.tray;
    const named = tray !== undefined && {
      part: `tray ${tray}`,
      message: `tray ${tray} slows its rack: ${details.message}`,
    };
    return codes.fail('nccl.rack-bandwidth', { ...details, ...named });
  },
  badSet: (severity, details) => codes.at(severity, 'fabric.rack', details),
  alone: (cohort, node) =>
    cohort.factsOf(node).imex?.value?.nodeCount === 1
      ? skip('it is the only tray of its IMEX domain')
      : unmeasured(because('no other tray of its rack was left to run with')),
});

export const ncclRack = defineBenchmark({
  ...racks.benchmark,
  summary:
    'Over NVLink alone, collectives over every surviving tray of a rack finish, with the right data, fast enough.',
  needs: [],
  dependsOn: ['nccl.node', 'imex'],
  spoiltBy: ['rail', 'nccl.all-nodes'],
  limits: [limits],
  codes: [codes, ncclCodes, fabricCodes],
  requiredBy: isRack,
  setUpBy: () => ['nccl.env', 'nccl.rack.size', 'nccl.rack.env'],
  seconds: () => 25,
  chart: { title: 'Over NVLink, within a rack', readings: racks.readingsOf },
});
