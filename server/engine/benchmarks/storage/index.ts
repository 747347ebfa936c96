import { unique } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { sum } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import { attemptsAt, historyOf } from '../../kit/attempts.ts';
import { benchCodes } from '../../kit/codes.ts';
import { heldWithOthers } from '../../kit/debts.ts';
import { badnessDetails, groupFigureOf, readingOf, shortfallDetails, valuesOf } from '../../kit/readings.ts';
import { concludeSolo } from '../../locate/solo.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { type CheckOutcome, isClear, outcome, skip, unfinished } from '../../model/outcome.ts';
import { namedPart, partName } from '../../model/part.ts';
import type { Reading } from '../../model/reading.ts';
import { alone, FILE_SYSTEM_REMEDY, foldersOf, foldersOn, outcomesAlone, planAlone } from './alone.ts';
import {
  FIGURES,
  folderLimitsOf,
  metricOf,
  storageCodes,
  storageKind,
  storageLimits,
  storageLimitsOn,
  storageTaskOf,
} from './task.ts';

/** Nodes that together reach this much of their own rates have not found the file system's limit. */
const UNSATURATED_SHARE = 0.8;

/** The nodes that passed alone, all at once on each folder. */
function togetherOf(cohort: Cohort) {
  const { profile, spec } = cohort;
  const attempts = attemptsAt(storageKind, cohort).filter(({ stage }) => stage === 'storage-together');
  const { usable, dropped } = historyOf(storageKind, attempts);
  const hasOthers = Boolean(spec.retest) || sum(Object.values(spec.elsewhere?.accepted ?? {})) > 0;

  return [...cohort.memo(foldersOf).values()].flatMap(({ name, byNode }) => {
    const limits = storageLimitsOn(profile, name, 'totalKey');
    if (limits.length === 0 && folderLimitsOf(profile, name).atOnce === 'all') return [];
    const passes = (node: string) =>
      outcomesAlone(cohort, node).some((each) => partName(each.part) === name && isClear(each));
    const nodes = cohort.nodes.filter((node) => !dropped.has(node) && passes(node));
    const own = usable.filter((each) => each.key === name && each.nodes.length === nodes.length);
    const readings = own.map((each) => readingOf(each, limits));
    const alones = nodes.flatMap((node) => byNode.get(node)?.readings.findLast(isGood)?.measured ?? []);
    const isUnsaturated = ({ symptom, shortfall }: Reading) =>
      symptom === 'slow' &&
      shortfall !== null &&
      shortfall.value.value >= UNSATURATED_SHARE * sum(valuesOf(alones, shortfall.value.figure));
    // The total is that of all nodes, and a few need not reach it.
    const areTooFew =
      nodes.length < 2 || ((hasOthers || nodes.length < cohort.nodes.length) && readings.some(isUnsaturated));
    const { state, symptom } = concludeSolo(readings);

    const subject = `the storage of ${plural(nodes.length, 'node')} together`;
    const details = { part: name, remedy: FILE_SYSTEM_REMEDY };
    const code =
      symptom === 'slow' ? 'storage.bandwidth' : symptom === 'wrong-data' ? 'storage.wrong-data' : 'storage.error';
    const pastProvisional = state === 'good' && shortfallDetails(readings.filter(isGood), subject);
    const finding: Finding | null =
      areTooFew || state === 'doubt'
        ? null
        : state !== 'good'
          ? storageCodes.fail(code, { ...badnessDetails(readings.filter(isBad), subject), ...details, nodes })
          : (pastProvisional && storageCodes.warn('storage.bandwidth', { ...pastProvisional, ...details })) || null;
    return { name, nodes, members: new Set(nodes), limits, readings, state, areTooFew, finding, dropped };
  });
}

function outcomesTogether(cohort: Cohort, node: string): CheckOutcome[] {
  return cohort.memo(togetherOf).flatMap(({ name, members, state, areTooFew, finding, dropped }) => {
    const part = namedPart(`${name}, all nodes`);
    const error = dropped.get(node);
    if (error) return outcome([error], part);
    if (!members.has(node)) return [];
    if (areTooFew) return skip('too few nodes ran together to load the file system', part);
    if (finding?.severity === 'fail') return heldWithOthers(finding, part);
    return state === 'good' ? outcome([], part) : unfinished(part);
  });
}

const namesIn = (cohort: Cohort) =>
  unique([
    ...storageLimits.of(cohort.profile).keys(),
    ...cohort.nodes.flatMap((node) => foldersOn(cohort, node) ?? []),
  ]);

export const storage = defineBenchmark({
  ...alone.benchmark,
  summary:
    "Each folder named in the agent's config gives back what was written, fast enough, to each node and to all together.",
  plan: 'standard',
  needs: [],
  dependsOn: ['gpu.idle'],
  spoiltBy: ['host.mounts', 'host.memory'],
  limits: [storageLimits],
  codes: [storageCodes, benchCodes],
  requiredBy: (profile) => storageLimits.of(profile).size > 0,
  alsoRuns: () => true,
  setUpBy: (profile) =>
    [...storageLimits.of(profile).keys()].flatMap((name) =>
      ['size', 'jobs', 'seconds', 'atOnce'].map((key) => `storage.${name}.${key}`),
    ),
  stages: [
    { stage: 'storage', plan: planAlone },
    {
      stage: 'storage-together',
      plan: (cohort) =>
        cohort
          .memo(togetherOf)
          .filter(({ state, areTooFew }) => state === 'doubt' && !areTooFew)
          .slice(0, 1)
          .map(({ name, nodes }) => storageTaskOf(cohort.profile, name, nodes)),
    },
  ],
  tools: () => ['fio'],
  seconds: (cohort) =>
    sum(
      namesIn(cohort).map((name) => {
        const { atOnce, seconds } = folderLimitsOf(cohort.profile, name);
        const turns = atOnce === 'all' ? 1 : Math.ceil(cohort.nodes.length / atOnce);
        return seconds * (2 + turns * storageTaskOf(cohort.profile, name, ['']).phases.length);
      }),
    ),
  groupFigures: (cohort) =>
    cohort
      .memo(togetherOf)
      .flatMap(({ name, nodes, limits, readings, state }) =>
        FIGURES.filter(({ totalKey }) => totalKey).map((each) =>
          groupFigureOf(
            metricOf(name, each),
            nodes.length,
            [state === 'good' ? readings.filter(isGood) : readings],
            limits,
          ),
        ),
      ),
  judgeFabric: (cohort) =>
    [...cohort.memo(foldersOf).values(), ...cohort.memo(togetherOf)].flatMap(({ finding }) => finding ?? []),
  judge({ cohort, node }) {
    const judged = outcomesAlone(cohort, node);
    return judged.length > 0
      ? [...judged, ...outcomesTogether(cohort, node)]
      : [skip("the agent's config names no folder")];
  },
});
