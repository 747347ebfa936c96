import { z } from 'zod';
import { fitsVersion } from '../../../shared/versions.ts';
import { unreadable } from '../kit/codes.ts';
import { SOFTWARE, SOFTWARE_KEYS, versionsOf } from '../kit/versions.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';
import { namedPart } from '../model/part.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const RULE = 'write a version in quotes, or a list of them';
const rule = z
  .string()
  .min(1)
  .refine(
    (text) => /^(>= ?\d+(\.\d+)*|[^<>=]+)$/.test(text),
    'write a version, a pattern with *, or a least version such as >=570.10',
  );
const rules = z.union([rule, z.array(rule).min(1)], RULE).optional();

export const versionLimits = defineLimits(
  'versions',
  Object.fromEntries(SOFTWARE_KEYS.map((key) => [key, rules.describe(`What ${SOFTWARE[key]} may be`)])),
);

const codes = defineCodes({
  'version.mismatch': {
    meaning: 'A version is not one that the profile allows',
    remedy: 'Install an allowed version, or allow this one.',
  },
});

export const versions = defineCheck({
  id: 'versions',
  summary: 'The driver, CUDA, NCCL, firmware, OS, kernel and BIOS are versions that the profile allows.',
  needs: [],
  inspects: ['gpus', 'rdma'],
  dependsOn: ['gpu.driver'],
  limits: [versionLimits],
  codes: [codes],
  requiredBy: (profile) => Object.keys(versionLimits.of(profile)).length > 0,
  judge({ node, profile, cohort }) {
    const found = versionsOf(cohort, node);
    return SOFTWARE_KEYS.flatMap((key) => {
      const allowed = [versionLimits.of(profile)[key] ?? []].flat();
      if (allowed.length === 0) return [];
      // A saved file holds only some of them.
      if (found[key].length === 0)
        return cohort.probeOf(node)
          ? outcome([unreadable(`the version of ${SOFTWARE[key]}`)], namedPart(key))
          : skip('it is not in the file', namedPart(key));
      const observed = found[key].filter((version) => !allowed.some((rule) => fitsVersion(version, rule))).join(', ');
      const expected = allowed.join(' or ');
      const message = `${SOFTWARE[key]} is ${observed}, not ${expected}`;
      return outcome(
        [
          observed &&
            codes.at(severityOf(profile, `versions.${key}`), 'version.mismatch', {
              part: key,
              observed,
              expected,
              message,
            }),
        ],
        namedPart(key),
      );
    });
  },
});
