import { z } from 'zod';
import { unreadable } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const mountSchema = z.strictObject({
  path: z.string().regex(/^\//, 'write an absolute path'),
  type: z.string().optional(),
  readOnly: z.boolean().optional(),
  minFreeGiB: z.number().positive().optional(),
});

const limits = defineLimits('host', {
  mounts: z.array(mountSchema).optional().describe('Mount points that must be there, and writable unless readOnly'),
});

const codes = defineCodes({
  'host.mount': {
    meaning: 'A file system is not mounted, is of another type, has gone read-only, or does not answer',
    remedy: 'Mount it. If it went read-only or hangs, look in the kernel log for the disk or the file server.',
  },
  'host.disk-space': { meaning: 'A file system has too little free space', remedy: 'Free some.' },
});

export const hostMounts = defineCheck({
  id: 'host.mounts',
  summary: 'Each file system that the profile names is mounted, with enough free space.',
  needs: ['mounts'],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  requiredBy: (profile) => Boolean(limits.of(profile).mounts?.length),
  retracts: (_, { profile }) => limits.of(profile).mounts?.length === 0,
  judge({ facts, profile }) {
    const severity = severityOf(profile, 'host.mounts');
    const findings = (limits.of(profile).mounts ?? []).map(
      ({ path: part, type, readOnly = false, minFreeGiB: expected }) => {
        const mount = facts.mounts.mounts.find(({ path }) => path === part.replace(/(.)\/$/, '$1'));
        const fault = (what: string) => codes.at(severity, 'host.mount', { part, message: `${part} ${what}` });
        if (!mount) return fault('is not mounted');
        // A file server that is slow for everyone is no fault of this node.
        if (mount.hung) return codes.error('host.mount', { part, message: `${part} does not answer` });
        if (mount.type === 'autofs')
          return (type ?? expected) !== undefined && unreadable(`${part}, which is mounted only on use,`);
        if (type && mount.type !== type) return fault(`is ${mount.type}, not ${type}`);
        if (mount.readOnly && !readOnly) return fault('is read-only');
        if (expected === undefined) return null;
        if (mount.freeGiB === null) return unreadable(`the free space of ${part}`);
        const details = {
          part,
          observed: mount.freeGiB,
          expected,
          unit: 'GiB',
          message: `${part} has ${mount.freeGiB} GiB free, not ${expected}`,
        };
        return mount.freeGiB < expected && codes.at(severity, 'host.disk-space', details);
      },
    );
    return [outcome(findings)];
  },
});
