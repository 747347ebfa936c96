import { cachedBy, groupsOf, unique } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import type { JudgedRun } from '../../shared/reports.ts';
import type { NodeVerdict, Run } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { digestOf } from '../engine/digest/digest.ts';
import { chartsIn } from '../engine/digest/measures.ts';
import { judgeRun, type NodeJudgement } from '../engine/judge/judge-run.ts';
import { summaryOf } from '../engine/kit/readings.ts';
import { isGood } from '../engine/locate/symptom.ts';
import { because } from '../engine/model/cause.ts';
import type { Cohort } from '../engine/model/check.ts';
import type { Digest, RunDigest } from '../engine/model/digest.ts';
import { isClear, outcome, unmeasured } from '../engine/model/outcome.ts';
import { asAgreed, limitAt, type Profile } from '../engine/model/profile.ts';
import type { Reading } from '../engine/model/reading.ts';
import { applyJudgement, EMPTY_RECORD } from '../engine/verdict/record.ts';
import { reasonsAgainst, verdictOf } from '../engine/verdict/status.ts';
import { Refusal } from '../refusal.ts';
import type { ReadOnlyStore } from '../store/store.ts';
import { digestIn, joinedDigest, sourcesOf, specIn } from './load.ts';

type JudgedOutcome = NodeJudgement['outcomes'][number];

/** Judges a run's stored evidence under another profile, on its own: earlier runs and waivers play no part. */
export function judgeAgain(store: ReadOnlyStore, original: Run, profile: Profile): { run: JudgedRun; digest: Digest } {
  const end = {
    run: original.id,
    atMs: Date.parse(original.endedAt ?? original.startedAt),
    cancelled: original.state === 'cancelled',
  };
  const context = {
    catalogue: CATALOGUE,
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
    const judgement = judgeRun(CATALOGUE, { ...spec, profile }, attempts);
    const cohort = required(judgement.cohorts?.[0], "the run's nodes");
    const corrected = correctionsOf(cohort);

    for (const judged of judgement.nodes) {
      const former = formerOf.get(judged.node);
      if (!former) continue;
      const outcomes = judged.outcomes.map((each) => corrected(judged.node, former, each));
      nodes.push(
        verdictOf(
          judged.node,
          applyJudgement(CATALOGUE, EMPTY_RECORD, { ...judged, outcomes }, { ...end, run: id }),
          context,
        ),
      );
    }
    const isComparable = formerProfiles.every((each) =>
      cohort.checks.every(({ id }) => !differenceIn(id, each.profile, profile)),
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

/** What would not have passed in a run, had none of its limits been provisional. */
export function judgeAsAgreed(store: ReadOnlyStore, id: string): NonNullable<RunDigest['ifAgreed']> {
  const [spec, attempts] = [specIn(store, id), store.evidence.attemptsOf(id)];
  return digestIn(store, id).run.profiles.flatMap(({ profile, hostlist }) => {
    const own = new Set(expandHostlist(hostlist));
    const { nodes } = judgeRun(CATALOGUE, { ...spec, profile: asAgreed(profile) }, attempts);
    const gaps = nodes.flatMap(({ node, outcomes }) =>
      outcomes
        .filter((each) => own.has(node) && !isClear(each))
        .map(({ check, findings, cause }) => ({
          node,
          check,
          reason:
            findings.find(({ severity }) => severity !== 'warn')?.message ??
            (cause?.kind === 'other' ? cause.text : 'it missed a limit, or rests on a check that did'),
        })),
    );
    return groupsOf(gaps, ({ check, reason }) => `${check} ${reason}`).map((alike) => ({
      check: alike[0].check,
      reason: alike[0].reason,
      hostlist: compressHostlist(unique(alike.map(({ node }) => node))),
    }));
  });
}

const withDefaults = cachedBy((profile: Profile) => {
  const sections: Record<string, object> = {};
  for (const { section, of } of CATALOGUE.checks.flatMap(({ limits }) => limits)) {
    const own = of(profile);
    sections[section] = Object.assign(sections[section] ?? {}, own instanceof Map ? Object.fromEntries(own) : own);
  }
  return sections;
});

const differenceIn = (check: string, former: Profile, profile: Profile): string | undefined =>
  CATALOGUE.benchmarks
    .find(({ id }) => id === check)
    ?.setUpBy(profile)
    .find(
      (path) =>
        JSON.stringify(limitAt(withDefaults(former), path)) !== JSON.stringify(limitAt(withDefaults(profile), path)),
    );

/** The judges expect a run that was planned for their profile. These are the places where another's evidence would mislead them. */
function correctionsOf(cohort: Cohort) {
  const groups = CATALOGUE.benchmarks.flatMap(({ id, allNodes }) =>
    allNodes ? { check: id, readings: allNodes.lastGroupOf(cohort) } : [],
  );
  const lacking = new Map(
    [...chartsIn(cohort), ...groups].map(({ check, readings }) => {
      const measured = new Set(readings.flatMap((reading) => reading.measured.values.map(({ figure }) => figure)));
      const limits = measured.size > 0 ? readings.flatMap((reading) => reading.limits) : [];
      return [
        check,
        limits.find(({ figure, basis, builtIn }) => basis === 'profile' && !builtIn && !measured.has(figure))?.figure,
      ];
    }),
  );
  const members = cachedBy((reading: Reading) => new Set(reading.nodes));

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
    const together = groups.find((group) => group.check === check)?.readings;
    if (!together || result !== 'error' || findings.length > 0 || cohort.obstacleTo(node, check)) return judged;

    // Other nodes would have survived to this stage under this profile, but the group that did run is evidence for its members.
    const last = together.findLast((reading) => members(reading).has(node));
    if (!last) return gap('it was not among the nodes that ran together');
    return isGood(last) && together.every(({ symptom }) => symptom !== 'wrong-data')
      ? { check, ...outcome([]) }
      : gap(`all nodes together: ${summaryOf(last)}; only a new run can find the cause`);
  };
}
