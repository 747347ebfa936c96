import { cachedBy } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import type { Finding } from '../../shared/finding.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import type { JudgedRun } from '../../shared/reports.ts';
import type { NodeVerdict, Run } from '../../shared/verdict.ts';
import { because } from '../engine/model/cause.ts';
import { type BenchReading, readingOf, summaryOf } from '../judge/bench/readings.ts';
import { type Cohort, outcome, unmeasured } from '../judge/check.ts';
import { CHECKS, checksOfRun, checkWithId } from '../judge/checks/index.ts';
import { judgeRun, type NodeJudgement } from '../judge/judge-run.ts';
import { allNodesFloors } from '../judge/nccl/all-nodes-analysis.ts';
import { ncclHistoryOf } from '../judge/nccl/measurement.ts';
import { lineRateGbpsOf } from '../judge/rails.ts';
import { applyJudgement, EMPTY_RECORD } from '../judge/record.ts';
import { reasonsAgainst } from '../judge/run-reasons.ts';
import { verdictOf } from '../judge/status.ts';
import { groupKeyOf, isGood } from '../locate/symptom.ts';
import { limitAt } from '../profiles/contradictions.ts';
import type { Profile } from '../profiles/profile.ts';
import { Refusal } from '../refusal.ts';
import type { ReadOnlyStore } from '../store/read-only.ts';
import { digestOf } from './digest.ts';
import type { Digest } from './digest-schema.ts';
import { digestIn, joinedDigest, sourcesOf, specIn } from './load.ts';
import { benchmarksIn } from './readings.ts';

type JudgedOutcome = NodeJudgement['outcomes'][number];

/** Judges a run's stored evidence under another profile, on its own: earlier runs and waivers play no part. */
export function judgeAgain(store: ReadOnlyStore, original: Run, profile: Profile): { run: JudgedRun; digest: Digest } {
  const end = {
    run: original.id,
    atMs: Date.parse(original.endedAt ?? original.startedAt),
    cancelled: original.state === 'cancelled',
  };
  const context = {
    nowMs: end.atMs,
    simulated: original.simulated,
    scope: 'fleet',
    gateRequires: 'not-failed',
  } as const;
  const nodes: NodeVerdict[] = [];
  const fabric: Finding[] = [];

  const digests = sourcesOf(original).map((id) => {
    const attempts = store.evidence.attemptsOf(id);
    const spec = specIn(store, id);
    if (attempts.length === 0) throw new Refusal(409, `run ${id} has no stored evidence to judge`);
    const formerProfiles = digestIn(store, id).run.profiles;
    const formerOf = new Map(
      formerProfiles.flatMap((each) => expandHostlist(each.hostlist).map((node) => [node, each.profile])),
    );
    const judgement = judgeRun({ ...spec, profile }, attempts);
    const cohort = required(judgement.cohorts?.[0], "the run's nodes");
    const corrected = correctionsOf(cohort);

    for (const judged of judgement.nodes) {
      const former = formerOf.get(judged.node);
      if (!former) continue;
      const outcomes = judged.outcomes.map((each) => corrected(judged.node, former, each));
      nodes.push(
        verdictOf(judged.node, applyJudgement(EMPTY_RECORD, { ...judged, outcomes }, { ...end, run: id }), context),
      );
    }
    const isComparable = formerProfiles.every((each) =>
      checksOfRun(profile, spec).every(({ id }) => !differenceIn(id, each.profile, profile)),
    );
    if (isComparable && !end.cancelled) fabric.push(...judgement.fabric.map((finding) => ({ ...finding, run: id })));
    return digestOf([cohort]);
  });

  const before = new Map(original.nodes.map(({ name, status }) => [name, status]));
  const changes = nodes.flatMap(({ name: node, status: after }) => {
    const status = before.get(node) ?? 'untested';
    return status === after ? [] : [{ node, before: status, after }];
  });
  const reasons = reasonsAgainst(nodes, fabric, end.cancelled);
  const accepted = reasons.length === 0 && nodes.length > 0;
  return {
    run: { ...original, accepted, reasons, nodes, fabric, judgedUnder: profile.name, changes },
    digest: joinedDigest(digests),
  };
}

const withDefaults = cachedBy((profile: Profile) => {
  const sections: Record<string, object> = {};
  for (const { section, of } of CHECKS.flatMap(({ limits }) => limits))
    sections[section] = Object.assign(sections[section] ?? {}, of(profile));
  return sections;
});

const differenceIn = (check: string, former: Profile, profile: Profile): string | undefined =>
  checkWithId(check)
    ?.setUpBy?.(profile)
    .find(
      (path) =>
        JSON.stringify(limitAt(withDefaults(former), path)) !== JSON.stringify(limitAt(withDefaults(profile), path)),
    );

/** The judges expect a run that was planned for their profile. These are the places where another's evidence would mislead them. */
function correctionsOf(cohort: Cohort) {
  const together = cohort.attempts.some(({ stage }) => stage === 'all-nodes') ? groupReadingsOf(cohort) : [];
  const lacking = new Map(
    [...benchmarksIn(cohort), { check: 'nccl.all-nodes', readings: together }].map(({ check, readings }) => {
      const measured = new Set(readings.flatMap((reading) => reading.measured.values.map(({ figure }) => figure)));
      const limits = measured.size > 0 ? readings.flatMap((reading) => reading.limits) : [];
      return [
        check,
        limits.find(({ figure, basis, builtIn }) => basis === 'profile' && !builtIn && !measured.has(figure))?.figure,
      ];
    }),
  );
  const members = cachedBy((reading: BenchReading) => new Set(reading.nodes));

  return (node: string, former: Profile, judged: JudgedOutcome): JudgedOutcome => {
    const { check, part, result, findings } = judged;
    const gap = (reason: string) => ({ check, ...unmeasured(because(reason), part) });
    // Wrong data or a hang is a fault at any size.
    const isFault = result === 'fail' && findings.some(({ observed }) => observed === undefined);
    const path = differenceIn(check, former, cohort.profile);
    if (path && !isFault) return gap(`the run was made with another ${path}`);
    const figure = lacking.get(check);
    if (figure && result !== 'fail')
      return gap(`the run did not measure ${figure}, on which this profile sets a limit`);
    if (check !== 'nccl.all-nodes' || result !== 'error' || findings.length > 0 || cohort.obstacleTo(node, check))
      return judged;

    // Other nodes would have survived to this stage under this profile, but the group that did run is evidence for its members.
    const last = together.findLast((reading) => members(reading).has(node));
    if (!last || last !== together.at(-1)) return gap('it was not among the nodes that ran together');
    return isGood(last) && together.every(({ symptom }) => symptom !== 'wrong-data')
      ? { check, ...outcome([]) }
      : gap(`all nodes together: ${summaryOf(last)}; only a new run can find the cause`);
  };
}

/** The all-node attempts of the group that the run ended with, held to this cohort's limits. */
function groupReadingsOf(cohort: Cohort): BenchReading[] {
  const floors = allNodesFloors(cohort.profile, cohort.memo(lineRateGbpsOf));
  const all = cohort.memo(ncclHistoryOf).usable.filter(({ attempt }) => attempt.stage === 'all-nodes');
  const last = all.at(-1);
  const isAlone = all.filter(({ attempt }) => attempt.round === last?.attempt.round).length === 1;
  return isAlone
    ? all
        .filter(({ nodes }) => groupKeyOf(nodes) === groupKeyOf(last?.nodes ?? []))
        .map((each) => readingOf(each, floors))
    : [];
}
