import type { FactKind, Facts } from '../../../shared/facts/index.ts';
import { bySeverity, distinctFindings, type Finding } from '../../../shared/finding.ts';
import type { Saved } from '../../../shared/formats/saved.ts';
import { oneLine } from '../../../shared/text.ts';
import { savedCodes } from '../kit/codes.ts';
import { guessFabric, usualGbpsOf } from '../kit/fabric-ports.ts';
import type { Catalogue } from '../model/check.ts';
import type { Profile } from '../model/profile.ts';
import type { RunSpec } from '../model/run.ts';
import { askCheck, cohortOfFacts } from './cohort.ts';
import { withInferred } from './infer.ts';

const NODE = 'saved';

/** Runs the checks whose facts are present. They depend on nothing here, since a file shows only part of a node. */
export function judgeFacts(catalogue: Catalogue, facts: Facts, named: Profile): Finding[] {
  // One file is all the fleet that there is.
  const { count, ports } = guessFabric(facts);
  const shown =
    facts.rdma?.value && count ? { deviceId: '', gpus: 0, ports: count, rateGbps: usualGbpsOf(ports) } : undefined;
  const profile = withInferred(named, shown);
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
  const cohort = cohortOfFacts(catalogue, spec, profile, () => facts);
  const has = (kind: FactKind) => facts[kind] !== undefined;
  const asked = catalogue.checks.filter(
    ({ needs, inspects, scope = 'probes' }) =>
      scope === 'probes' && (inspects?.some(has) ?? (needs.length > 0 && needs.every(has))),
  );
  return distinctFindings(
    asked.flatMap((check) => askCheck(check, cohort, NODE)).flatMap(({ findings }) => findings),
  ).sort(bySeverity);
}

export function judgeSaved(
  catalogue: Catalogue,
  { facts, damaged, failure, unread }: Saved,
  profile: Profile,
): Finding[] {
  return distinctFindings([
    ...facts.flatMap((each) => judgeFacts(catalogue, each, profile)),
    ...(failure
      ? [savedCodes.fail('saved.failed', { message: `nvidia-smi has lost a GPU: ${oneLine(failure)}` })]
      : []),
    ...unread.map((what) =>
      savedCodes.error('saved.unjudged', {
        message: `it also holds ${what}, which was not judged`,
        remedy: 'Read that part yourself.',
      }),
    ),
    ...(damaged ? [savedCodes.error('saved.cut-off', { message: 'some output in it is cut off or damaged' })] : []),
  ]).sort(bySeverity);
}
