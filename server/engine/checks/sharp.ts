import { z } from 'zod';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const limits = defineLimits('rdma', {
  sharp: z.boolean().optional().describe('Whether SHARP must be available, by sharp_hello'),
});

const codes = defineCodes({
  'rdma.sharp': {
    meaning: 'The node cannot get a SHARP tree. An error, since the cause is usually in the fabric',
    remedy: 'Check that sharp_am runs beside the subnet manager, and that the subnet manager has SHARP on.',
  },
});

export const sharp = defineCheck({
  id: 'rdma.sharp',
  summary: 'SHARP is available.',
  needs: ['sharp'],
  dependsOn: ['rdma.count'],
  limits: [limits],
  codes: [codes],
  requiredBy: (profile) => limits.of(profile).sharp === true,
  judge({ facts: { sharp }, profile }) {
    const severity = severityOf(profile, 'rdma.sharp') === 'warn' ? 'warn' : 'error';
    return [
      outcome([
        !sharp.available && codes.at(severity, 'rdma.sharp', { message: `SHARP is not available: ${sharp.detail}` }),
      ]),
    ];
  },
});
