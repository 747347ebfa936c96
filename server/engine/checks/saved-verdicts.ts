import type { Finding } from '../../../shared/finding.ts';
import { savedCodes } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { outcome } from '../model/outcome.ts';

export const savedVerdicts = defineCheck({
  id: 'saved.verdicts',
  summary: "gpugate's own verdicts, as they were given, are passes of real nodes under the profile that is asked for.",
  savedOnly: true,
  needs: ['verdicts'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes],
  judge: ({ facts: { verdicts }, profile }) => [
    outcome(
      verdicts.nodes.flatMap(({ name, status, reason, findings, simulated, scope, profile: own }): Finding[] => {
        const isExplained = findings.some(({ severity }) => severity === 'fail');
        const doubts = [
          status !== 'pass' &&
            !isExplained &&
            !(status === 'untested' && scope === 'probes') &&
            `is ${status}: ${reason}`,
          simulated && 'is simulated',
          profile.name && profile.name !== own && `was judged under ${own ?? 'no profile'}, not ${profile.name}`,
        ];
        const remedy = 'Ask for `gpugate check --json` of the real node, with the profile that you need.';
        return [
          ...findings.map((finding) => ({ ...finding, message: `${name}: ${finding.message}` })),
          ...doubts.flatMap((doubt) =>
            doubt ? savedCodes.error('saved.unjudged', { message: `${name} ${doubt}`, remedy }) : [],
          ),
        ];
      }),
    ),
  ],
});
