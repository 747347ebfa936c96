// Three ways to find slow ports, on one model of a fleet. Google's and NVIDIA's are our own implementations of their
// published methods, given the same floor and the same advantage of measuring each rail by itself.

import { scoreOf } from '../../server/engine/locate/level.ts';
import { CHEAP_ROUNDS, planOpening } from '../../server/engine/locate/opening.ts';
import { outlierFloor } from '../../server/engine/locate/outliers.ts';
import type { Rounds } from '../../server/engine/locate/rail.ts';
import { casesOf, planRetests } from '../../server/engine/locate/retests.ts';
import { groupBy, range } from '../../shared/collections.ts';
import { MACHINES } from '../../sim/models.ts';
import { uniform } from '../../sim/noise.ts';
import { createRailModel } from '../../sim/rail-model.ts';
import { leafIndex, nodeName, nodeNumbers, type Scenario } from '../../sim/scenario.ts';

const PORT_GBPS = 46;
const FLOOR_GBPS = 42.5;
/** A part that runs at less than this share of a healthy one is under the floor. */
export const FLOOR_SHARE = FLOOR_GBPS / PORT_GBPS;

export interface Verdicts {
  /** As "NUMBER RAIL". */
  failedPorts: Set<string>;
  inconclusive: Set<number>;
  /** The parts of the fabric that were blamed or called marginal, each with the nodes behind it. */
  fabric: { kind: 'leaf' | 'uplink' | 'path'; rail: number; numbers: number[]; marginal: boolean }[];
  rounds: number;
  tests: number;
}

const noVerdicts = (): Verdicts => ({
  failedPorts: new Set(),
  inconclusive: new Set(),
  fabric: [],
  rounds: 0,
  tests: 0,
});

/** The simulator's own rates, without its agents. */
function meterOf(scenario: Scenario) {
  const model = createRailModel(scenario);
  return (round: number, numbers: number[], rail: number) =>
    PORT_GBPS * model.factor(round, numbers, rail) * model.jitter(round, Math.min(...numbers), rail);
}

/** The product's own planning and blame, as a run drives them. */
export function gpugate(scenario: Scenario, rounds: Rounds = CHEAP_ROUNDS.standard, inspect?): Verdicts {
  const measure = meterOf(scenario);
  const verdicts = noVerdicts();
  const nodes = nodeNumbers(scenario).map(nodeName);
  const numberOf = new Map(nodes.map((node, index) => [node, index + 1]));
  const leaves = new Map(nodes.map((node, index) => [node, `leaf${leafIndex(scenario, index + 1)}`]));
  const leafOf = (node) => (scenario.topology === false ? null : leaves.get(node));
  const taken = range(MACHINES.h800.rails).map(() => []);
  const opening: number[] = [];

  for (let roundsDone = 0; ; verdicts.rounds++) {
    const floor = Math.max(FLOOR_GBPS, outlierFloor(opening));
    for (const reading of taken.flat()) {
      reading.symptom = reading.GBps < floor ? 'slow' : null;
      reading.score = scoreOf(reading.GBps / floor);
    }
    const cases = casesOf(taken.map((readings, rail) => ({ rail, evidence: { nodes, leafOf, readings, rounds } })));
    const opens = planOpening(cases, roundsDone);
    const tests = opens.length > 0 || verdicts.rounds >= rounds.most ? opens : planRetests(cases);
    roundsDone += Number(opens.length > 0);
    verdicts.tests += tests.length;
    for (const { rail, pair, alone, soloOnUplink } of tests) {
      const GBps = measure(
        verdicts.rounds,
        pair.map((node) => numberOf.get(node)),
        rail,
      );
      taken[rail].push({ id: `${verdicts.rounds}`, nodes: pair, alone, soloOnUplink, GBps, symptom: null, score: 0.5 });
      if (opens.length > 0) opening.push(GBps);
    }
    if (tests.length > 0) continue;

    inspect?.(cases);
    for (const { rail, conclusions } of cases) {
      const { ports, clusters, uplinks, disputes } = conclusions;
      const paths = disputes.filter(({ state }) => state === 'faulty');
      for (const [kind, parts] of Object.entries({ leaf: clusters, uplink: uplinks.doubts, path: paths })) {
        for (const part of parts) {
          const numbers = part.nodes.map((node) => numberOf.get(node));
          // With too few readings to say, its nodes are held up and nothing is blamed.
          const marginal = kind === 'leaf' ? part.level.high >= 0 : part.state === 'marginal';
          if (part.state !== 'testing') verdicts.fabric.push({ kind, rail, numbers, marginal });
          for (const number of numbers) verdicts.inconclusive.add(number);
        }
      }
      for (const [node, { state }] of ports) {
        if (state === 'guilty') verdicts.failedPorts.add(`${numberOf.get(node)} ${rail}`);
        else if (state !== 'good') verdicts.inconclusive.add(numberOf.get(node));
      }
    }
    return verdicts;
  }
}

/** Runs a method on every rail at once. It is given a function that runs one round of groups, and returns the failed nodes. */
function onEachRail(
  scenario: Scenario,
  method: (run: (groups: number[][]) => boolean[], nodes: number[]) => number[],
): Verdicts {
  const measure = meterOf(scenario);
  const verdicts = noVerdicts();
  for (const rail of range(MACHINES.h800.rails)) {
    let round = 0;
    const run = (groups: number[][]) => {
      round += Number(groups.length > 0);
      verdicts.tests += groups.length;
      return groups.map((group) => measure(round, group, rail) >= FLOOR_GBPS);
    };
    for (const number of method(run, nodeNumbers(scenario))) verdicts.failedPorts.add(`${number} ${rail}`);
    verdicts.rounds = Math.max(verdicts.rounds, round);
  }
  return verdicts;
}

/** Each suspect with a node that passed, in as many rounds as the good nodes allow. That result is final. */
function confirm(run, suspects: number[], good: number[]): number[] {
  if (good.length === 0) return suspects;
  return range(Math.ceil(suspects.length / good.length)).flatMap((batch) => {
    const some = suspects.slice(batch * good.length, (batch + 1) * good.length);
    const passed = run(some.map((node, index) => [node, good[Math.floor((index * good.length) / some.length)]]));
    return some.filter((_, index) => !passed[index]);
  });
}

/** After Google's cluster-health-scanner: random pairs, then each member of a failed pair with a node that passed. */
export const google = (scenario: Scenario): Verdicts =>
  onEachRail(scenario, (run, nodes) => {
    const shuffled = nodes
      .map((node) => [uniform(scenario.seed, node, 99), node])
      .sort(([a], [b]) => a - b)
      .map(([, node]) => node);
    const pairs = range(nodes.length >> 1).map((index) => shuffled.slice(2 * index, 2 * index + 2));
    const passed = run(pairs);
    return confirm(
      run,
      pairs.filter((_, index) => !passed[index]).flat(),
      pairs.filter((_, index) => passed[index]).flat(),
    );
  });

/**
 * After NVIDIA's cluster-readiness-engine: each leaf as a group, and one member of each good group together. Failed
 * groups are halved down to two, mixing the halves where both pass, and each suspect is confirmed with a good node.
 */
export const nvidia = (scenario: Scenario): Verdicts =>
  onEachRail(scenario, (run, nodes) => {
    const halves = (group: number[]) => [group.slice(0, group.length >> 1), group.slice(group.length >> 1)];
    // Without a topology it has one group to start from.
    const leafOf = (node: number) => (scenario.topology === false ? 0 : leafIndex(scenario, node));
    const leaves = [...groupBy(nodes, leafOf).values()];
    const passed = run(leaves);
    const envoys = leaves.filter((_, index) => passed[index]).map(([first]) => first);
    const failedEnvoys = envoys.length > 1 && !run([envoys])[0] ? [envoys] : [];
    let open = [...leaves.filter((_, index) => !passed[index]), ...failedEnvoys].map((group) => ({
      group,
      mixed: false,
    }));

    const suspects: number[] = [];
    while (open.length > 0) {
      suspects.push(...open.filter(({ group }) => group.length <= 3).flatMap(({ group }) => group));
      const splits = open
        .filter(({ group }) => group.length > 3)
        .map(({ group, mixed }) => {
          const [[a, b], [c, d]] = halves(group).map(halves);
          return {
            group,
            mixed,
            parts: mixed
              ? [
                  [...a, ...c],
                  [...b, ...d],
                ]
              : halves(group),
          };
        });
      const results = run(splits.flatMap(({ parts }) => parts));
      open = splits.flatMap(({ group, mixed, parts }, index) => {
        const failing = parts
          .filter((_, part) => !results[2 * index + part])
          .map((part) => ({ group: part, mixed: false }));
        return failing.length > 0 || mixed ? failing : [{ group, mixed: true }];
      });
    }
    // The nearest good node, so that confirming does not put the spine on trial.
    const doubted = new Set(suspects);
    const good = nodes.filter((node) => !doubted.has(node));
    const free = new Set(good);
    const pairs = suspects.map((node) => {
      const partner =
        range(2 * nodes.length)
          .map((step) => node + (step % 2 ? -1 : 1) * ((step >> 1) + 1))
          .find((other) => free.has(other) && leafOf(other) === leafOf(node)) ?? [...free][0];
      free.delete(partner);
      return [node, partner];
    });
    if (pairs.some(([, partner]) => partner === undefined)) return confirm(run, suspects, good);
    const confirmed = run(pairs);
    return suspects.filter((_, index) => !confirmed[index]);
  });
