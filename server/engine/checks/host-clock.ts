import { z } from 'zod';
import { unjudged, unreadable } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const limits = defineLimits('host', {
  clockSynced: z
    .boolean()
    .optional()
    .describe('Whether the clock must be synchronised. Without it, one that is not warns'),
});

const codes = defineCodes({
  'host.clock': {
    meaning: "The clock is not synchronised, which breaks Slurm's credentials and muddles logs",
    remedy: 'Start chrony or systemd-timesyncd, with a time server that the node can reach.',
  },
});

export const hostClock = defineCheck({
  id: 'host.clock',
  summary: 'The clock is synchronised.',
  needs: ['host'],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  retracts: (_, { profile }) => limits.of(profile).clockSynced === false,
  withoutFacts: (profile, why) => [limits.of(profile).clockSynced && unjudged(profile, 'host.clockSynced', why)],
  judge({ facts: { host }, profile }) {
    const { clockSynced: required } = limits.of(profile);
    if (required === false) return [skip('the profile does not ask')];
    if (host.clockSynced === null)
      return [required ? outcome([unreadable("the clock's state")]) : skip('neither timedatectl nor chronyc answers')];
    const severity = required ? severityOf(profile, 'host.clockSynced') : 'warn';
    return [
      outcome([!host.clockSynced && codes.at(severity, 'host.clock', { message: 'the clock is not synchronised' })]),
    ];
  },
});
