import { cachedBy, groupsOf } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { valueAt } from '../../../shared/formats/json.ts';
import { sharedCodes } from '../kit/codes.ts';
import type { Catalogue, Cohort } from '../model/check.ts';
import type { CheckOutcome, CodeInfo } from '../model/outcome.ts';
import { outcome } from '../model/outcome.ts';
import { partName } from '../model/part.ts';

// A fault that every node shares lies in the set-up or in the profile. It is told once, and fails no node.

const codesIn = cachedBy(
  ({ checks }: Catalogue) =>
    new Map(checks.flatMap(({ codes }) => codes.flatMap(({ table }) => Object.entries(table)))),
);

export const blameIfShared = (catalogue: Catalogue, code: string): CodeInfo['ifShared'] =>
  codesIn(catalogue).get(code)?.ifShared;

const keyOf = ({ code, observed }: Finding) => `${code} ${observed}`;

export const mayBeShared = ({ catalogue }: Cohort, { findings, isOwn }: CheckOutcome): Finding[] =>
  isOwn ? [] : findings.filter(({ severity, code }) => severity !== 'warn' && blameIfShared(catalogue, code));

/** Of one check, by the key of the nodes' own findings. */
export type SharedFaults = Map<string, Finding>;

export function sharedFaultsIn(cohort: Cohort, judgedOf: (node: string) => CheckOutcome[]): SharedFaults {
  const { spec, profile, catalogue } = cohort;
  // Live health sees only a few neighbours.
  if (spec.scope !== 'fleet') return new Map();
  // A few nodes out of a fleet that works are not every node.
  const few = Math.max(1, Number(valueAt(spec.elsewhere?.accepted, profile.name)) || 0, cohort.nodes.length / 2);
  const sightings = cohort.nodes.flatMap((node) =>
    judgedOf(node).flatMap((each) =>
      mayBeShared(cohort, each).map((finding) => ({ node, part: partName(each.part), finding })),
    ),
  );
  const shared = groupsOf(sightings, ({ finding }) => keyOf(finding)).flatMap((alike) => {
    const [nodes, parts] = [new Set(alike.map(({ node }) => node)), new Set(alike.map(({ part }) => part))];
    // One that could not be measured there has not shown itself free of it.
    const isFree = (node: string) =>
      !nodes.has(node) && judgedOf(node).some(({ part, cause }) => !cause && parts.has(partName(part)));
    return nodes.size > few && !cohort.nodes.some(isFree) ? { finding: alike[0].finding, nodes: [...nodes] } : [];
  });
  return new Map(
    shared.map(({ finding, nodes }) => {
      const { code, message, remedy, evidence, observed, expected, unit } = finding;
      const every = `on all ${nodes.length} nodes`;
      const details = { nodes, observed, expected, unit, evidence };
      const told: Finding =
        blameIfShared(catalogue, code) === 'profile'
          ? sharedCodes.error('profile.mismatch', {
              ...details,
              message: `${profile.name} is for another machine: ${every}, ${message}`,
            })
          : { code, severity: 'error', ...details, message: `${every}, so in their set-up: ${message}`, remedy };
      return [keyOf(finding), told];
    }),
  );
}

export function withoutShared(judged: CheckOutcome, shared: SharedFaults): CheckOutcome {
  const told = judged.findings
    .map((finding) => finding.severity !== 'warn' && shared.get(keyOf(finding)))
    .find(Boolean);
  if (!told) return judged;
  const rest = outcome(
    judged.findings.filter((finding) => !shared.has(keyOf(finding))),
    judged.part,
  );
  return rest.result === 'fail'
    ? { ...judged, ...rest }
    : { ...rest, result: 'error', cause: { kind: 'shared', code: told.code, message: told.message } };
}

/** The wrong profile shows in several checks, and is still one cause. */
export const toldOnce = (all: readonly SharedFaults[]): Finding[] =>
  groupsOf(
    all.flatMap((faults) => [...faults.values()]),
    ({ code }) => code,
  ).map(([first]) => first);
