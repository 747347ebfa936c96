import type { FactKind, Facts } from '../../../shared/facts/index.ts';
import { bySeverity, distinctFindings, type Finding } from '../../../shared/finding.ts';
import { concludeJob } from '../../../shared/formats/job-suspects.ts';
import type { Saved, SavedPart } from '../../../shared/formats/saved.ts';
import { oneLine, plural } from '../../../shared/text.ts';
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

const unjudged = (message: string, severity: 'error' | 'warn' = 'error') =>
  savedCodes.at(severity, 'saved.unjudged', { message, remedy: 'Read that part yourself.' });

/** A pass needs most of the text understood, and no word of trouble in the rest. */
function doubtsOn({ source, lines: own, unread, alarm }: SavedPart, saved: Saved): Finding[] {
  // A job's own lines are judged by how the job ended, and a report's by its sections.
  if (saved.isJobLog || saved.report) return [];
  const { total, understood } = source === null ? saved.lines : own;
  if (alarm) return [unjudged(`a line that was not understood may tell of a fault: ${alarm}`)];
  return unread && 2 * understood < total
    ? [unjudged(`only ${understood} of ${total} lines were understood; the first of the rest is: ${unread}`)]
    : [];
}

function reportFindings({ report, parts }: Saved): Finding[] {
  if (!report) return [];
  const { skipped, isWhole } = report;
  const showsGpus = parts.some(({ facts, failure }) => failure || facts.some(({ gpus }) => gpus));
  return [
    !isWhole && savedCodes.error('saved.cut-off', { message: 'the bug report stops before its end' }),
    !showsGpus && unjudged("the bug report has no section with nvidia-smi's output"),
    skipped.length > 0 &&
      unjudged(`${plural(skipped.length, 'section')} went unread, such as ${skipped.slice(0, 3).join('; ')}`, 'warn'),
  ].flatMap((finding) => finding || []);
}

export function judgeSaved(catalogue: Catalogue, saved: Saved, profile: Profile): Finding[] {
  const { parts, ncclLog, job } = saved;
  const ofJob: Facts = {
    ...(ncclLog && { ncclLog: { value: ncclLog } }),
    ...(job && { jobLog: { value: concludeJob(job) } }),
  };
  const ofParts = parts.flatMap((part) => {
    const { source, facts, failure, damaged } = part;
    const findings = [
      ...facts.flatMap((each) => judgeFacts(catalogue, each, profile)),
      ...(failure ? [savedCodes.fail('saved.failed', { message: `nvidia-smi failed: ${oneLine(failure)}` })] : []),
      ...(damaged ? [savedCodes.error('saved.cut-off', { message: 'some output in it is cut off or damaged' })] : []),
    ];
    // Where a tool has failed, the rest of what it printed says so too.
    const doubts = findings.some(({ severity }) => severity === 'fail') ? [] : doubtsOn(part, saved);
    return [...findings, ...doubts].map((each) => (source ? { ...each, message: `${source}: ${each.message}` } : each));
  });
  return distinctFindings([...judgeFacts(catalogue, ofJob, profile), ...ofParts, ...reportFindings(saved)]).sort(
    bySeverity,
  );
}
