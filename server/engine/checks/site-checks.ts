import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';

const codes = defineCodes({
  'site.check': {
    meaning: "One of the site's own checks exited with 1 (warn), 2 (fail) or anything else but 0 (error)",
    remedy: "Read the check's output in the probes' raw output.",
  },
});

export const siteChecks = defineCheck({
  id: 'site',
  summary: "The programs named in the agent's config pass, by Nagios's exit codes.",
  needs: ['siteChecks'],
  dependsOn: [],
  limits: [],
  codes: [codes],
  judge({ facts: { siteChecks } }) {
    if (siteChecks.checks.length === 0) return [skip("the agent's config names none")];
    const findings = siteChecks.checks.map(({ name: part, exitCode, warningFails, output }) => {
      const severity = exitCode === 2 || (exitCode === 1 && warningFails) ? 'fail' : exitCode === 1 ? 'warn' : 'error';
      return (
        exitCode !== 0 &&
        codes.at(severity, 'site.check', { part, message: `${part}: ${output || `exit ${exitCode}`}` })
      );
    });
    return [outcome(findings)];
  },
});
