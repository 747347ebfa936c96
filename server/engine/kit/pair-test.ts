import { groupBy, groupsOf } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import type { Plan } from '../../../shared/verdict.ts';
import { COSTLY_ROUNDS, everyPairRounds, planOpening } from '../locate/opening.ts';
import { GOOD_READINGS_OWED } from '../locate/paths.ts';
import type { Owed, RailEvidence, Rounds } from '../locate/rail.ts';
import { casesOf, type PairTest, planRetests } from '../locate/retests.ts';
import { type Cohort, measuresEveryPair, type Subject, type TaskKind } from '../model/check.ts';
import type { Limit, Measured, Reading } from '../model/reading.ts';
import { type Attempt, type BenchTask, roundsIn } from '../model/run.ts';
import { eligibleIn, type History } from './attempts.ts';
import { debtOf } from './debts.ts';
import { fabricFindingsOf } from './fabric-findings.ts';
import { leafOf, railsOn } from './layout.ts';
import type { Network } from './networks.ts';
import { type PairBlame, pairOutcome, type TestedNetwork } from './pair-outcome.ts';
import { peerFloor, readingOf } from './readings.ts';

// Tests of pairs: opening rounds and retests on each network, until every doubt has a cause.

/** Networks that are measured at the same time, and all that has been measured on them. */
export interface PairGroup<T extends BenchTask> extends History<T> {
  networks: Network[];
  attempts: readonly Attempt<T>[];
  limitsOn(network: Network): readonly Limit[];
  taskFor(test: PairTest): T;
}

interface PairBenchmark<T extends BenchTask> extends PairBlame {
  title: string;
  task: TaskKind<T>;
  rounds?: Record<Plan, Rounds>;
  /** One group after another. */
  groupsOf(cohort: Cohort): PairGroup<T>[];
}

/** Counters that a link which fails only now and then leaves behind. */
const RESTLESS_COUNTERS = [
  'symbol_error',
  'link_error_recovery',
  'port_rcv_errors',
  'local_ack_timeout_err',
  'packet_seq_err',
];

/** With one round of retests, for passing dips. */
export const pairRoundsOf = (cohort: Cohort, rounds = COSTLY_ROUNDS): number =>
  1 + (measuresEveryPair(cohort) ? cohort.nodes.length - 1 : Number(rounds[cohort.spec.plan].opening));

/** Of the opening rounds alone, so that retests of bad ports do not drag it down. */
export const openingFloor = (figure: string, usable: readonly Measured[]): Limit =>
  peerFloor(
    figure,
    usable.filter(({ attempt }) => attempt.stage === 'pairs'),
  );

/** Gives a benchmark its plan, its chart, and its judges of nodes and of the fabric. */
export function pairTest<T extends BenchTask>(test: PairBenchmark<T>) {
  const { id, title, task } = test;

  const analysisOf = (cohort: Cohort) =>
    test.groupsOf(cohort).map((group) => {
      const eligible = eligibleIn(cohort, id, group.dropped);
      const byRail = groupBy(group.usable, ({ attempt }) => attempt.task.rail);
      const cases = casesOf(
        group.networks.map((network) => {
          const limits = group.limitsOn(network);
          const readings = (byRail.get(network.rail) ?? []).map((each) => readingOf(each, limits));
          return { rail: network.rail ?? 0, evidence: evidenceOn(cohort, test, network, eligible, readings) };
        }),
      );
      return { ...group, cases };
    });
  const testedIn = (cohort: Cohort) =>
    cohort.memo(analysisOf).map(({ networks, cases, dropped }) => ({
      dropped,
      networks: cases.map(({ evidence, conclusions }, index): TestedNetwork => {
        const network = { ...required(networks[index], 'the network'), evidence, conclusions };
        return { ...network, fabric: fabricFindingsOf(network) };
      }),
    }));
  const networksOf = (cohort: Cohort) => cohort.memo(testedIn).flatMap(({ networks }) => networks);

  /** A group's opening rounds, or its retests while it has rounds left. */
  const stageOf = (stage: 'pairs' | 'retest') => ({
    stage,
    plan(cohort: Cohort): T[] {
      for (const { cases, attempts, taskFor } of cohort.memo(analysisOf)) {
        const opened = roundsIn(attempts, 'pairs');
        const most = Math.max(...cases.map(({ evidence }) => evidence.rounds.most));
        const isOver = opened + roundsIn(attempts, 'retest') >= most;
        const tests = stage === 'pairs' ? planOpening(cases, opened) : isOver ? [] : planRetests(cases);
        if (tests.length > 0) return tests.map(taskFor);
      }
      return [];
    },
  });

  return {
    networksOf,
    benchmark: {
      id,
      task,
      scope: 'fleet' as const,
      stages: [stageOf('pairs'), stageOf('retest')],
      chart: { title, readings: (cohort: Cohort) => networksOf(cohort).flatMap(({ evidence }) => evidence.readings) },
      // A rail's fault shows with each of its GPUs.
      judgeFabric: (cohort: Cohort) =>
        groupsOf(networksOf(cohort), ({ name }) => name).flatMap((ways) =>
          ways.flatMap(({ fabric }, index) =>
            fabric.filter(
              ({ code, leaf }) =>
                !ways
                  .slice(0, index)
                  .some((earlier) => earlier.fabric.some((each) => each.code === code && each.leaf === leaf)),
            ),
          ),
        ),
      judge({ node, cohort }: Subject<never>) {
        const rails = networksOf(cohort).filter(({ rail }) => rail !== undefined);
        return cohort.memo(testedIn).flatMap(({ networks, dropped }) =>
          networks.map((network) => {
            const together = network.rail === undefined ? networks : rails;
            return pairOutcome({ ...test, cohort, node, networks: together }, network, dropped.get(node));
          }),
        );
      },
    },
  };
}

function evidenceOn(
  cohort: Cohort,
  { id, rounds = COSTLY_ROUNDS }: { id: string; rounds?: Record<Plan, Rounds> },
  { rail, part, obstacleOf }: Network,
  eligible: readonly string[],
  readings: Reading[],
): RailEvidence<Reading> {
  const nodes = eligible.filter((node) => !obstacleOf(node));
  const leafOfNode = (node: string) => (rail === undefined ? null : leafOf(cohort, node, rail));
  const debts = nodes.flatMap((node) => debtOf(cohort, node, id, part) ?? []);
  const present = new Set(debts.length > 0 ? nodes : []);
  const owed: Owed = {
    ports: new Map(debts.flatMap(({ node, readings: count }) => (count ? [[node, count]] : []))),
    uplinks: new Set(debts.flatMap(({ node, uplink }) => (uplink && leafOfNode(node)) || [])),
    pairs: debts.flatMap(({ node, partners = [] }) =>
      partners.filter((partner) => present.has(partner)).map((partner) => [node, partner] as const),
    ),
  };
  const isRestless = (node: string) => {
    const counters = rail === undefined ? undefined : railsOn(cohort, node)[rail]?.port?.counters;
    return RESTLESS_COUNTERS.some((name) => Number(counters?.[name]) > 0);
  };
  const { opening, most } = measuresEveryPair(cohort) ? everyPairRounds(nodes.length) : rounds[cohort.spec.plan];
  // A debt may take more rounds than the plan has.
  const owedRounds = debts.reduce(
    (count, debt) => Math.max(count, (debt.readings ?? 0) + GOOD_READINGS_OWED * (debt.partners?.length ?? 0)),
    0,
  );
  return {
    nodes,
    leafOf: leafOfNode,
    readings,
    rounds: { opening, most: Math.max(most, owedRounds + Math.min(most / 2, owedRounds)) },
    owed,
    restless: new Set(nodes.filter(isRestless)),
  };
}
