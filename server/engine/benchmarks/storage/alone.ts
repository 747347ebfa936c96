import { cachedBy, groupBy, majorityOf } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { percentile } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import { attemptsAt, historyOf } from '../../kit/attempts.ts';
import { configuredParts } from '../../kit/configured.ts';
import { heldWithOthers } from '../../kit/debts.ts';
import { partTest } from '../../kit/part-test.ts';
import { shortfallDetails, valuesOf } from '../../kit/readings.ts';
import { CONFIRMATIONS, isBad } from '../../locate/symptom.ts';
import type { Cohort } from '../../model/check.ts';
import { type CheckOutcome, isClear, outcome } from '../../model/outcome.ts';
import { partName } from '../../model/part.ts';
import type { Reading } from '../../model/reading.ts';
import type { Attempt } from '../../model/run.ts';
import {
  FIGURES,
  folderLimitsOf,
  metricOf,
  type StorageTask,
  storageCodes,
  storageKind,
  storageLimits,
  storageLimitsOn,
  storageTaskOf,
} from './task.ts';

// Each node by itself. One that is no slower than the others is not to blame for missing a floor: the file system is.

const USUAL_SHARE = 0.9;
const CODES = {
  slow: 'storage.bandwidth',
  'wrong-data': 'storage.wrong-data',
  error: 'storage.error',
  hang: 'storage.error',
} as const;
export const FILE_SYSTEM_REMEDY =
  'Check the storage servers, their network, and what else is using them. For local disks, compare their model with the order.';

export const foldersOn = (cohort: Cohort, node: string) => cohort.factsOf(node).tools?.value?.storage;

export const alone = partTest<StorageTask>({
  id: 'storage',
  title: 'Storage, from each node',
  task: storageKind,
  stage: 'storage',
  testsPartners: () => true,
  historyOf: (cohort) =>
    historyOf(
      storageKind,
      attemptsAt(storageKind, cohort).filter(({ stage }) => stage === 'storage'),
    ),
  partsOf: (cohort, node) =>
    configuredParts(storageLimits.of(cohort.profile).keys(), foldersOn(cohort, node), 'storage').map((part) => ({
      ...part,
      comparedBy: Object.fromEntries(
        FIGURES.filter(({ totalKey }) => totalKey).map((each) => [metricOf(partName(part.part), each).figure, '']),
      ),
    })),
  limitsOn: ({ profile }, { attempt }) => storageLimitsOn(profile, attempt.task.test, 'key'),
  taskFor: ({ profile }, node, [first]) => (first?.key ? storageTaskOf(profile, first.key, [node]) : null),
});

const placeOf = cachedBy(({ results }: Attempt) => {
  const { path = '', fileSystem = '', isDirect = true } = results[0]?.facts.storage?.value ?? {};
  return { path, fileSystem, isDirect };
});

/** What the nodes together show of each folder. */
export function foldersOf(cohort: Cohort) {
  const all = [...cohort.memo(alone.analysisOf).parts].flatMap(([node, parts]) =>
    parts.map((part) => ({ node, ...part })),
  );
  const folders = [...groupBy(all, ({ part }) => partName(part))].map(([name, own]) => {
    const firsts = own.flatMap(({ readings: [first] }) => first?.measured ?? []);
    // The better of the two middle ones, so that of two nodes the slower stands out.
    const usualOf = new Map(
      FIGURES.map((each) => {
        const { figure, better } = metricOf(name, each);
        return [figure, percentile(valuesOf(firsts, figure), better === 'more' ? 0.51 : 0.49)];
      }),
    );
    function isUsual({ symptom, shortfall }: Reading): boolean {
      const share = (shortfall?.value.value ?? 0) / (usualOf.get(shortfall?.value.figure ?? '') ?? 0);
      return symptom === 'slow' && (shortfall?.limit.ceiling ? 1 / share : share) >= USUAL_SHARE;
    }
    const slow = own.filter(
      ({ state, readings }) =>
        firsts.length > 1 &&
        state !== 'good' &&
        2 * readings.filter(isUsual).length > readings.length &&
        readings.every(({ symptom }) => symptom !== 'wrong-data'),
    );
    const readings = slow.flatMap((each) => each.readings.filter(isBad));
    // Where most nodes read low, their first readings confirm each other.
    const isConfirmed = readings.length >= CONFIRMATIONS.slow && 2 * slow.length > firsts.length;
    const held = slow.filter(({ state }) => isConfirmed || state !== 'doubt').map(({ node }) => node);
    const details =
      held.length > 0 &&
      shortfallDetails(readings, `on ${plural(held.length, 'node')}, none slower than the rest, storage`);
    const finding =
      details &&
      storageCodes.fail('storage.bandwidth', { ...details, part: name, nodes: held, remedy: FILE_SYSTEM_REMEDY });
    return {
      name,
      byNode: new Map(own.map((each) => [each.node, each])),
      held: new Set(held),
      finding: finding || null,
      fileSystem: majorityOf(firsts.map(({ attempt }) => placeOf(attempt).fileSystem)),
    };
  });
  return new Map(folders.map((folder) => [folder.name, folder]));
}

/** One folder at a time. Every node has its first turn before any has a second, so that a passing load spoils only one of a node's. */
export function planAlone(cohort: Cohort): StorageTask[] {
  const folders = cohort.memo(foldersOf);
  const nodeOf = ({ members }: StorageTask) => members[0]?.node ?? '';
  const triesOf = (task: StorageTask) => folders.get(task.test)?.byNode.get(nodeOf(task))?.readings.length ?? 0;
  const due = alone
    .plan(cohort, (node, { part }) => !folders.get(partName(part))?.held.has(node))
    .sort((a, b) => triesOf(a) - triesOf(b));
  const name = due[0]?.test ?? '';
  const { atOnce } = folderLimitsOf(cohort.profile, name);
  const tasks = due.filter(({ test }) => test === name).slice(0, atOnce === 'all' ? undefined : atOnce);
  return tasks.map((task) => ({ ...task, writers: tasks.length }));
}

export function outcomesAlone(cohort: Cohort, node: string): CheckOutcome[] {
  const judged = alone.outcomesOn(cohort, node, ({ symptom, severity, details }) =>
    storageCodes.at(severity, CODES[symptom], details),
  );
  return judged.map((each) => {
    const part = partName(each.part);
    const folder = cohort.memo(foldersOf).get(part);
    const last = folder?.byNode.get(node)?.readings.at(-1);
    if (!folder || !last) return each;
    const { path, fileSystem, isDirect } = placeOf(last.measured.attempt);
    // A mount that is missing leaves its folder on the node's own disk, whose figures prove nothing.
    if (folder.fileSystem && fileSystem !== folder.fileSystem) {
      const message = `${path} is on ${fileSystem}, and on most nodes on ${folder.fileSystem}: is it mounted?`;
      return outcome([storageCodes.error('storage.untested', { part, message })], each.part);
    }
    if (folder.finding && folder.held.has(node)) return heldWithOthers(folder.finding, each.part);
    if (isDirect || !isClear(each)) return each;
    const buffered: Finding = storageCodes.warn('storage.buffered', {
      part,
      message: `${fileSystem} at ${path} refused direct I/O, so it was measured through the cache`,
    });
    return { ...each, ...outcome([...each.findings, buffered], each.part) };
  });
}
