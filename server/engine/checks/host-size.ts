import { z } from 'zod';
import { unreadable } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { namedPart } from '../model/part.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const limits = defineLimits('host', {
  minCpus: z.int().min(1).optional().describe('Logical CPUs that are online'),
  minMemoryGiB: z
    .number()
    .positive()
    .max(2 ** 20)
    .optional()
    .describe('As the kernel sees it, which is some 2% less than is fitted'),
});

const codes = defineCodes({
  'host.cpus': {
    meaning: 'The node has too few CPUs',
    remedy: 'Check for offline cores, and for SMT turned off in the BIOS.',
  },
  'host.memory': {
    meaning: 'The node has too little memory',
    remedy: "Look in the BMC's log for a DIMM that was mapped out, and have it replaced.",
  },
});

const SIZES = [
  { key: 'minCpus', code: 'host.cpus', unit: 'CPUs' },
  { key: 'minMemoryGiB', code: 'host.memory', unit: 'GiB' },
] as const;

export const hostSize = defineCheck({
  id: 'host.size',
  summary: 'All the CPUs and memory are there.',
  needs: ['host'],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  requiredBy: (profile) => SIZES.some(({ key }) => limits.of(profile)[key]),
  judge: ({ facts: { host }, profile }) =>
    SIZES.flatMap(({ key, code, unit }) => {
      const expected = limits.of(profile)[key];
      const observed = key === 'minCpus' ? host.cpu.count : host.memoryGiB;
      if (expected === undefined) return [];
      if (observed === null) return outcome([unreadable(`the number of ${unit}`)], namedPart(unit));
      const details = { observed, expected, unit, message: `the node has ${observed} ${unit}, not ${expected}` };
      return outcome(
        [observed < expected && codes.at(severityOf(profile, `host.${key}`), code, details)],
        namedPart(unit),
      );
    }),
});
