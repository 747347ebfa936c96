import type { Facts } from '../../shared/facts/index.ts';
import { bySeverity, distinctFindings, type Finding } from '../../shared/finding.ts';
import type { Profile } from '../profiles/profile.ts';
import { CHECKS } from './checks/index.ts';
import { askCheck, createCohort } from './cohort.ts';
import type { RunSpec } from './evidence.ts';

const NODE = 'saved';

/** Runs the checks whose facts are present. They depend on nothing here, since a file shows only part of a node. */
export function judgeSaved(facts: Facts, profile: Profile): Finding[] {
  const spec: RunSpec = {
    nodes: [NODE],
    plan: 'standard',
    scope: 'probes',
    profile,
    formerProfiles: [],
    candidates: [],
    formerGpuCounts: {},
    topology: {},
  };
  const cohort = createCohort({
    spec,
    profile,
    nodes: [NODE],
    attempts: [],
    factsOf: () => facts,
    probeOf: () => undefined,
  });
  const asked = CHECKS.filter(
    ({ needs, inspects = needs, scope = 'probes' }) =>
      scope === 'probes' && inspects.length > 0 && inspects.every((kind) => facts[kind]),
  );
  return distinctFindings(
    asked.flatMap((check) => askCheck(check, cohort, NODE)).flatMap(({ findings }) => findings),
  ).sort(bySeverity);
}
