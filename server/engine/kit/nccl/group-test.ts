import { required } from '../../../../shared/errors.ts';
import type { Finding, Severity } from '../../../../shared/finding.ts';
import { plural } from '../../../../shared/text.ts';
import type { Narrowing } from '../../locate/narrow.ts';
import { narrow } from '../../locate/narrow.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import type { Cohort, Subject } from '../../model/check.ts';
import type { CheckOutcome, FindingDetails, Floor } from '../../model/outcome.ts';
import { outcome, unfinished } from '../../model/outcome.ts';
import type { Limit, Measured, Reading } from '../../model/reading.ts';
import type { History } from '../attempts.ts';
import { eligibleIn } from '../attempts.ts';
import { heldWithOthers } from '../debts.ts';
import { fabricCodes } from '../fabric-findings.ts';
import { badnessDetails, evidenceOf, floorsOf, readingOf, shortfallDetails } from '../readings.ts';
import { ncclCodes, pathFaultsIn, transportFinding } from './findings.ts';
import { ncclKind, ncclTools } from './kind.ts';
import { suspectIn } from './suspects.ts';
import type { NcclTask } from './task.ts';

// Collectives over every GPU of many nodes, and over smaller groups while a fault is being narrowed down.

export interface NodeSet {
  /** Such as "the group". */
  name: string;
  nodes: string[];
  /** What its tasks are marked with. */
  mark?: NcclTask['group'];
}

interface GroupTest {
  id: string;
  stage: string;
  /** Each set is tested by itself. */
  setsOf(cohort: Cohort, survivors: string[]): NodeSet[];
  historyOf(cohort: Cohort): History<NcclTask>;
  limitsOn(cohort: Cohort, measured: Measured): Limit[];
  taskFor(cohort: Cohort, nodes: string[], isWhole: boolean): NcclTask;
  /** For a node that slows every group that it joins, and for a set in which no smaller group shows the cause. */
  slowNode(details: FindingDetails, cohort: Cohort, node: string): Finding;
  badSet(severity: Severity, details: FindingDetails): Finding;
  /** For a node that is left with no other. */
  alone(cohort: Cohort, node: string): CheckOutcome;
}

type Narrowed = Narrowing<Reading> & Omit<NodeSet, 'nodes'>;

export function groupTest(test: GroupTest) {
  function analysisOf(cohort: Cohort) {
    const { usable, dropped } = cohort.memo(test.historyOf);
    const onSocket = new Map<string, string>();
    const readings: Reading[] = [];
    for (const each of usable.filter(({ attempt }) => attempt.stage === test.stage)) {
      const fallen = pathFaultsIn(cohort.profile, each);
      for (const { node } of fallen) onSocket.set(node, each.id);
      if (fallen.length === 0) readings.push(readingOf(each, test.limitsOn(cohort, each)));
    }
    const survivors = eligibleIn(cohort, test.id, dropped).filter((node) => !onSocket.has(node));
    const byNode = new Map<string, Narrowed & { fabric: Finding[] }>();
    const sets = test.setsOf(cohort, survivors).map(({ nodes, ...named }, _, all) => {
      const members = new Set(nodes);
      const own =
        all.length > 1 ? readings.filter((reading) => reading.nodes.some((node) => members.has(node))) : readings;
      const narrowed = { ...named, ...narrow(nodes, own, ({ measured }) => suspectIn(cohort, measured)) };
      const set = { ...narrowed, fabric: fabricFindingsOf(narrowed) };
      for (const node of nodes) byNode.set(node, set);
      return set;
    });
    return { sets, byNode, onSocket, dropped };
  }

  function fabricFindingsOf({ name, passed, next, group, readings }: Narrowed): Finding[] {
    const subject = `${name} of ${plural(group.length, 'node')}`;
    const bad = readings.filter(isBad);
    if (!passed)
      return bad.length > 0 && next.length === 0
        ? [test.badSet('fail', { ...badnessDetails(bad, subject), nodes: group })]
        : [];
    const pastProvisional = shortfallDetails(readings.filter(isGood), subject);
    return [
      ...(pastProvisional ? [test.badSet('warn', pastProvisional)] : []),
      ...(bad.some(({ symptom }) => symptom !== 'slow')
        ? [fabricCodes.warn('fabric.transient', badnessDetails(bad, `${subject}, at first,`))]
        : []),
    ];
  }

  function judge({ node, cohort }: Subject<never>): CheckOutcome[] {
    const { byNode, onSocket, dropped } = cohort.memo(analysisOf);
    const socketAttempt = onSocket.get(node);
    const set = byNode.get(node);
    if (socketAttempt) return [outcome([transportFinding([socketAttempt])])];
    if (!set) return [outcome([required(dropped.get(node), 'why the node is in no set')])];

    const { guilty, passed, group, readings, fabric } = set;
    const guilt = guilty.get(node);
    if (guilt) {
      const bad = guilt.readings.filter(isBad);
      const details = {
        ...badnessDetails(bad, 'any group with it, on all its GPUs,'),
        evidence: evidenceOf(guilt.readings),
      };
      const finding =
        guilt.symptom === 'slow'
          ? test.slowNode(details, cohort, node)
          : ncclCodes.fail(`nccl.${guilt.symptom}`, details);
      // Only a group as large as the smallest that showed the fault can show that it is gone.
      const value = Math.min(...bad.map(({ nodes }) => nodes.length));
      return [{ ...outcome([finding]), bar: { figure: 'nodes', basis: 'profile', value } }];
    }
    const figures = { ...floorsOf(readings.filter(isGood)).figures, nodes: { value: group.length, heldTo: [] } };
    if (passed) return [{ ...outcome([]), figures }];
    if (fabric[0]) return [heldWithOthers(fabric[0])];
    return [group.length < 2 ? test.alone(cohort, node) : unfinished()];
  }

  const setsIn = (cohort: Cohort) => cohort.memo(analysisOf).sets;
  const plan = (cohort: Cohort) =>
    setsIn(cohort).flatMap(({ next, group, mark }) =>
      next.map((nodes) => ({
        ...test.taskFor(cohort, nodes, nodes.length === group.length),
        ...(mark && { group: mark }),
      })),
    );
  return {
    /** Of each set's surviving nodes together. */
    readingsOf: (cohort: Cohort) => setsIn(cohort).flatMap(({ readings }) => readings),
    benchmark: {
      id: test.id,
      scope: 'fleet' as const,
      plan: 'standard' as const,
      task: ncclKind,
      stages: [{ stage: test.stage, plan }],
      tools: ncclTools,
      toClear: ({ value }: Floor) => ({ nodeCount: value }),
      judgeFabric: (cohort: Cohort) => setsIn(cohort).flatMap(({ fabric }) => fabric),
      judge,
    },
  };
}
