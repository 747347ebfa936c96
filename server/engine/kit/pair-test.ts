import { groupBy, groupsOf } from '../../../shared/collections.ts';
import { OPENING_ROUNDS, planOpening } from '../locate/opening.ts';
import { concludeRail } from '../locate/rail.ts';
import { type PairTest, planRetests, type RailCase } from '../locate/retests.ts';
import type { Cohort, Subject, TaskKind } from '../model/check.ts';
import type { Limit, Measured, Reading } from '../model/reading.ts';
import { type Attempt, type BenchTask, roundsIn } from '../model/run.ts';
import { eligibleIn, type History } from './attempts.ts';
import { fabricFindingsOf } from './fabric-findings.ts';
import { leafOf } from './layout.ts';
import type { Network } from './networks.ts';
import { type PairBlame, pairOutcome, type TestedNetwork } from './pair-outcome.ts';
import { peerFloor, readingOf } from './readings.ts';

// Tests of pairs: opening rounds and retests on each network, until every doubt has a cause.

/** Far above what any mix of faults needs; it only guarantees an end. */
const MAX_RETEST_ROUNDS = 64;

/** Networks that are measured at the same time, and all that has been measured on them. */
export interface PairGroup<T extends BenchTask> extends History<T> {
  networks: Network[];
  attempts: readonly Attempt<T>[];
  limitsOn(network: Network): readonly Limit[];
  taskFor(test: PairTest): T;
}

interface PairBenchmark<T extends BenchTask> extends PairBlame {
  id: string;
  title: string;
  task: TaskKind<T>;
  /** One group after another. */
  groupsOf(cohort: Cohort): PairGroup<T>[];
}

/** With one round of retests, for passing dips. */
export const pairRoundsOf = ({ spec, nodes }: Cohort): number =>
  1 + (spec.pairs === 'all' ? nodes.length - 1 : OPENING_ROUNDS[spec.plan]);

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
      const networks = group.networks.map((network) => {
        const limits = group.limitsOn(network);
        const readings = (byRail.get(network.rail) ?? []).map((each) => readingOf(each, limits));
        return concluded(cohort, network, eligible, readings);
      });
      return { ...group, networks };
    });
  const networksOf = (cohort: Cohort) => cohort.memo(analysisOf).flatMap(({ networks }) => networks);

  const stageOf = (stage: string, planRound: (cases: RailCase[], roundsDone: number) => PairTest[]) => ({
    stage,
    plan(cohort: Cohort): T[] {
      for (const { networks, attempts, taskFor } of cohort.memo(analysisOf)) {
        const tests = planRound(
          networks.map((each) => ({ ...each, rail: each.rail ?? 0 })),
          roundsIn(attempts, stage),
        );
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
      stages: [
        stageOf('pairs', planOpening),
        stageOf('retest', (cases, roundsDone) => (roundsDone < MAX_RETEST_ROUNDS ? planRetests(cases) : [])),
      ],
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
        return cohort.memo(analysisOf).flatMap(({ networks, dropped }) =>
          networks.map((network) => {
            const together = network.rail === undefined ? networks : rails;
            return pairOutcome({ ...test, cohort, node, networks: together }, network, dropped.get(node));
          }),
        );
      },
    },
  };
}

function concluded(cohort: Cohort, network: Network, nodes: readonly string[], readings: Reading[]): TestedNetwork {
  const { name, rail, obstacleOf } = network;
  const { pairs, plan } = cohort.spec;
  const evidence = {
    nodes: nodes.filter((node) => !obstacleOf(node)),
    leafOf: (node: string) => (rail === undefined ? null : leafOf(cohort, node, rail)),
    readings,
    openingRounds: pairs === 'all' ? pairs : OPENING_ROUNDS[plan],
  };
  const conclusions = concludeRail(evidence);
  return { ...network, evidence, conclusions, fabric: fabricFindingsOf({ name, rail, evidence, conclusions }) };
}
