import { z } from 'zod';
import { unreadable } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

/** Several of systemd's own programs are cut to the same name, so a cut one counts only where there is no systemd to ask. */
const PROGRAM_NAME_LENGTH = 15;

const limits = defineLimits('host', {
  services: z.array(z.string().min(1)).optional().describe('systemd services, or programs, that must be running'),
});

const codes = defineCodes({
  'host.service': {
    meaning: 'A service that the profile requires is not running',
    remedy: 'Read its log with `journalctl -u`, and start it.',
  },
});

export const hostServices = defineCheck({
  id: 'host.services',
  summary: 'Each service that the profile names is running.',
  needs: ['processes'],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  requiredBy: (profile) => Boolean(limits.of(profile).services?.length),
  retracts: (_, { profile }) => limits.of(profile).services?.length === 0,
  judge({ facts, profile }) {
    const { services, programs, areOthersHidden } = facts.processes;
    if (services === null && programs.length === 0)
      return [outcome([unreadable('the list of services and processes')])];
    const stopped = (limits.of(profile).services ?? [])
      .map((name) => name.replace(/\.service$/, ''))
      .filter(
        (name) => !services?.includes(name) && !programs.includes(services ? name : name.slice(0, PROGRAM_NAME_LENGTH)),
      );
    if (services === null && areOthersHidden && stopped.length > 0)
      return [outcome([unreadable("the list of the host's processes, which a container hides,")])];
    return [
      outcome(
        stopped.map((part) =>
          codes.at(severityOf(profile, 'host.services'), 'host.service', { part, message: `${part} is not running` }),
        ),
      ),
    ];
  },
});
