import { groupBy, groupsOf } from '../../shared/collections.ts';
import type { FactKind } from '../../shared/facts/index.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { atOnce, type Steps } from '../../shared/steps.ts';
import { plural } from '../../shared/text.ts';
import { VERSION } from '../../shared/version.ts';
import { describeCause } from '../engine/model/cause.ts';
import type { BenchReading } from '../judge/bench/readings.ts';
import type { Check, Cohort } from '../judge/check.ts';
import { CHECKS, checksOfRun, isRequired } from '../judge/checks/index.ts';
import { attemptId, testedNodesOf } from '../judge/evidence.ts';
import { allNodesAnalysisOf } from '../judge/nccl/all-nodes-analysis.ts';
import { isNcclAttempt, measure } from '../judge/nccl/measurement.ts';
import type { Digest, GroupResult, MeasureInfo, NodeDigest, NodeFigures, RunDigest } from './digest-schema.ts';
import { inventoryOf } from './inventory.ts';
import { measuresOf, pairMapsOf, sweepsOf } from './measures.ts';
import { benchmarksIn, limitsAcross } from './readings.ts';
import { rdmaRetransmitsOf, tcpRetransmitsOf } from './retransmits.ts';

export const digestOf = (cohorts: readonly Cohort[]): Digest => atOnce(digestSteps(cohorts));

/** Cheap once the cohorts have been judged, since their analyses are then at hand. It pauses often, for the gate's sake. */
export function* digestSteps(cohorts: readonly Cohort[]): Steps<Digest> {
  const run: RunDigest = {
    version: VERSION,
    profiles: [],
    measures: [],
    pairMaps: [],
    sweeps: [],
    allNodes: [],
    skipped: [],
    unasked: [],
    commands: [],
  };
  const nodes: NodeDigest[] = [];

  for (const cohort of cohorts) {
    const tested = testedNodesOf(cohort.spec, cohort.nodes);
    if (tested.length === 0) continue;
    const tcp = tcpRetransmitsOf(cohort);
    const figures = new Map<string, NodeFigures>(
      tested.map((node) => [
        node,
        {
          profile: cohort.profile.name,
          values: {},
          retransmits: [...(tcp.get(node) ?? []), ...rdmaRetransmitsOf(cohort, node)],
        },
      ]),
    );
    const ofProfile = (title: string) => (cohorts.length > 1 ? `${title} (${cohort.profile.name})` : title);

    for (const benchmark of benchmarksIn(cohort)) {
      const infos: MeasureInfo[] = [];
      for (const { info, values } of measuresOf(cohort, benchmark)) {
        infos.push(info);
        for (const [node, own] of figures) if (values.has(node)) own.values[info.id] = values.get(node) ?? {};
        yield;
      }
      run.measures.push(...infos);
      run.pairMaps.push(...pairMapsOf(benchmark, infos));
      yield;
      run.sweeps.push(...sweepsOf(ofProfile(benchmark.title), benchmark.readings));
      yield;
    }

    const together = cohort.attempts.some(({ stage }) => stage === 'all-nodes')
      ? cohort.memo(allNodesAnalysisOf).readings
      : [];
    run.allNodes.push(...together.map(groupResultOf));
    run.sweeps.push(
      ...sweepsOf(ofProfile(`${plural(together.at(-1)?.nodes.length ?? 0, 'node')} together`), together.slice(-1)),
    );
    run.profiles.push({ profile: cohort.profile, hostlist: compressHostlist(tested) });
    run.skipped.push(...skippedIn(cohort, tested));
    yield;
    run.commands.push(...commandsIn(cohort));
    run.unasked.push(...unaskedIn(cohort, tested));
    for (const [node, own] of figures) nodes.push({ inventory: inventoryOf(cohort, node), figures: own });
    yield;
  }
  return { run, nodes };
}

function groupResultOf(reading: BenchReading): GroupResult {
  const { id, nodes, measured, symptom } = reading;
  const allReduce = measured.values.find(({ figure }) => figure === 'all_reduce');
  return {
    attempt: id,
    hostlist: compressHostlist(nodes),
    nodeCount: nodes.length,
    label: allReduce?.label ?? null,
    busbwGBps: allReduce?.value ?? null,
    limits: limitsAcross('all_reduce', [reading]),
    ...(symptom && { symptom }),
  };
}

/** Checks of which no part applied to a node. */
function skippedIn(cohort: Cohort, nodes: readonly string[]): RunDigest['skipped'] {
  return checksOfRun(cohort.profile, cohort.spec).flatMap(({ id: check }) => {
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

function unaskedIn({ profile, spec }: Cohort, nodes: readonly string[]): RunDigest['unasked'] {
  const asked = new Set(checksOfRun(profile, spec));
  const left = CHECKS.filter((check) => !check.savedOnly && !asked.has(check));
  const reasonOf = (check: Check<FactKind>) =>
    isRequired(check, profile)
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

function commandsIn({ attempts }: Cohort): RunDigest['commands'] {
  const launched = attempts.filter(isNcclAttempt).filter(({ task }) => task.engine);
  return groupsOf(launched, ({ stage }) => stage).flatMap(([first]) =>
    (measure(first).commandLines ?? []).map((command) => ({ attempt: attemptId(first), command })),
  );
}
