import { groupBy, groupsOf } from '../../../shared/collections.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { plural } from '../../../shared/text.ts';
import { VERSION } from '../../../shared/version.ts';
import { describeCause } from '../model/cause.ts';
import { type AnyCheck, type Cohort, isIncluded, measuresEveryPair } from '../model/check.ts';
import type { Digest, GroupResult, MeasureInfo, NodeDigest, NodeFigures, RunDigest } from '../model/digest.ts';
import { isClear } from '../model/outcome.ts';
import type { Reading } from '../model/reading.ts';
import { testedNodesOf } from '../model/run.ts';
import { chartsIn, limitsAcross, measuresOf, pairMapsOf, sweepsOf } from './measures.ts';
import { inventoryOf, rdmaRetransmitsOf } from './node.ts';

/** Cheap once the cohorts have been judged, since their analyses are then at hand. */
export function digestOf(cohorts: readonly Cohort[]): Digest {
  const run: RunDigest = {
    version: VERSION,
    profiles: [],
    measures: [],
    pairMaps: [],
    sweeps: [],
    allNodes: [],
    groupFigures: [],
    software: [],
    skipped: [],
    unasked: [],
    commands: [],
  };
  const nodes: NodeDigest[] = [];

  for (const cohort of cohorts) {
    const tested = testedNodesOf(cohort.spec, cohort.nodes);
    if (tested.length === 0) continue;
    const { benchmarks } = cohort.catalogue;
    const retransmits = benchmarks.flatMap(({ retransmitsOf }) => retransmitsOf?.(cohort) ?? []);
    const figures = new Map<string, NodeFigures>(
      tested.map((node) => [
        node,
        {
          profile: cohort.profile.name,
          values: {},
          retransmits: [...retransmits.flatMap((byNode) => byNode.get(node) ?? []), ...rdmaRetransmitsOf(cohort, node)],
        },
      ]),
    );
    const ofProfile = (title: string) => (cohorts.length > 1 ? `${title} (${cohort.profile.name})` : title);

    for (const chart of chartsIn(cohort)) {
      const infos: MeasureInfo[] = [];
      for (const { info, values } of measuresOf(cohort, chart)) {
        infos.push(info);
        for (const [node, own] of figures) if (values.has(node)) own.values[info.id] = values.get(node) ?? {};
      }
      run.measures.push(...infos);
      run.pairMaps.push(...pairMapsOf(chart, infos));
      run.sweeps.push(...sweepsOf(ofProfile(chart.title), chart.readings));
    }

    for (const { figure, readings } of benchmarks.flatMap(({ allNodes }) => allNodes ?? [])) {
      const together = readings(cohort);
      run.allNodes.push(...together.map((reading) => groupResultOf(reading, figure)));
      const title = ofProfile(`${plural(together.at(-1)?.nodes.length ?? 0, 'node')} together`);
      run.sweeps.push(...sweepsOf(title, together.slice(-1)));
    }
    for (const { id: check, groupFigures } of benchmarks)
      run.groupFigures?.push(...(groupFigures?.(cohort) ?? []).map((each) => ({ check, ...each })));
    for (const { id: check, software } of benchmarks)
      run.software?.push(
        ...(software?.(cohort) ?? []).map(({ text, nodes: own }) => ({ check, text, hostlist: compressHostlist(own) })),
      );
    if (measuresEveryPair(cohort)) run.everyPair = [run.everyPair, everyPairIn(cohort)].filter(Boolean).join();
    run.profiles.push({ profile: cohort.profile, hostlist: compressHostlist(tested) });
    run.skipped.push(...skippedIn(cohort, tested));
    run.commands.push(...commandsIn(cohort));
    run.unasked.push(...unaskedIn(cohort, tested));
    for (const [node, own] of figures) nodes.push({ inventory: inventoryOf(cohort, node), figures: own });
  }
  return { run, nodes };
}

/** A run of only some benchmarks has not measured the others' pairs, which then are not clear. */
function everyPairIn(cohort: Cohort): string {
  const ofPairs = cohort.catalogue.benchmarks.filter(({ stages }) => stages.some(({ stage }) => stage === 'pairs'));
  return compressHostlist(
    cohort.nodes.filter((node) => ofPairs.every(({ id }) => cohort.outcomesOf(node, id).every(isClear))),
  );
}

function groupResultOf(reading: Reading, figure: string): GroupResult {
  const { id, nodes, measured, symptom } = reading;
  const judged = measured.values.find((value) => value.figure === figure);
  return {
    attempt: id,
    hostlist: compressHostlist(nodes),
    nodeCount: nodes.length,
    ...(measured.attempt.task.group && { group: measured.attempt.task.group }),
    label: judged?.label ?? null,
    busbwGBps: judged?.value ?? null,
    limits: limitsAcross(figure, [reading]),
    ...(symptom && { symptom }),
  };
}

/** Checks of which no part applied to a node. */
function skippedIn(cohort: Cohort, nodes: readonly string[]): RunDigest['skipped'] {
  return cohort.checks.flatMap(({ id: check }) => {
    const reasonOf = (node: string) => {
      const outcomes = cohort.outcomesOf(node, check);
      return outcomes.every(({ result }) => result === 'skip')
        ? outcomes[0]?.cause && describeCause(outcomes[0].cause)
        : undefined;
    };
    return [...groupBy(nodes, reasonOf)].flatMap(([reason, group]) =>
      reason ? [{ check, reason, hostlist: compressHostlist(group) }] : [],
    );
  });
}

function unaskedIn({ catalogue, checks, profile, spec }: Cohort, nodes: readonly string[]): RunDigest['unasked'] {
  const left = catalogue.checks.filter((check) => !check.savedOnly && !checks.includes(check));
  const reasonOf = (check: AnyCheck) =>
    isIncluded(check, profile)
      ? spec.only
        ? 'the run was asked for other checks only'
        : `not part of the ${spec.plan} plan`
      : 'the profile does not ask for it';
  return [...groupBy(left, reasonOf)].map(([reason, checks]) => ({
    checks: checks.map(({ id }) => id),
    reason,
    hostlist: compressHostlist(nodes),
  }));
}

function commandsIn({ catalogue, attempts }: Cohort): RunDigest['commands'] {
  const launched = attempts
    .flatMap((attempt) => catalogue.kindOf(attempt.task).measure(attempt))
    .filter(({ launch }) => launch);
  return groupsOf(launched, ({ attempt }) => attempt.stage).flatMap(([{ id, launch }]) =>
    (launch?.commandLines ?? []).map((command) => ({ attempt: id, command })),
  );
}
