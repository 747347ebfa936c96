import type { Finding } from '../../../shared/finding.ts';
import type { NodeWaiver, Unmeasured, Waiver } from '../../../shared/operations.ts';
import type { Cause } from '../model/cause.ts';
import type { Catalogue } from '../model/check.ts';
import type { Outcome } from '../model/outcome.ts';
import { outcome } from '../model/outcome.ts';
import { partName } from '../model/part.ts';

/** Every check's id, and every finding's code. */
export const waivableCodes = ({ checks }: Catalogue): Set<string> =>
  new Set(checks.flatMap(({ id, codes }) => [id, ...codes.flatMap(({ table }) => Object.keys(table))]));

/** Applies one node's waivers, and remembers what each has excused. */
export function createWaiving(waivers: readonly Waiver[]) {
  const used: NodeWaiver[] = waivers.map((waiver) => ({ ...waiver, findings: [], unmeasured: [] }));
  const covering = (names: string[], parts: (string | undefined)[]) =>
    used.find(
      ({ codes, part }) => codes.some((code) => names.includes(code)) && (part === undefined || parts.includes(part)),
    );

  function waiveFinding(finding: Finding, { check, part, run }: Outcome): Finding {
    const waiver =
      finding.severity !== 'warn' && covering([finding.code, check], [finding.part, finding.serial, partName(part)]);
    if (!waiver) return finding;
    waiver.findings.push(run ? { ...finding, run } : finding);
    return { ...finding, severity: 'warn', message: `${finding.message} (waived by ${waiver.author})` };
  }

  return {
    used,

    /** A waived finding stays in sight, as a warning. A waived error measured nothing, so it is no pass. */
    outcome(found: Outcome): Outcome {
      const findings = found.findings.map((finding) => waiveFinding(finding, found));
      if (findings.every((finding, index) => finding === found.findings[index])) return found;
      const { result } = outcome(findings);
      return { ...found, findings, result: result === 'warn' && found.result === 'error' ? 'skip' : result };
    },

    /** It must name the check, or the fabric's fault: waiving a node's own fault says nothing of what it kept untested. */
    excuses(gap: Unmeasured, cause: Cause | undefined): boolean {
      const names = cause?.kind === 'fabric' ? [gap.check, cause.code] : [gap.check];
      return Boolean(covering(names, [gap.part])?.unmeasured.push(gap));
    },
  };
}
