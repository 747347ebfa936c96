import { z } from 'zod';
import { probeFailure } from '../kit/codes.ts';
import { kernelCodes, kernelFindings } from '../kit/kernel-events.ts';
import { defineCheck } from '../model/check.ts';
import { outcome, skip } from '../model/outcome.ts';
import { defineLimits } from '../model/profile.ts';

const limits = defineLimits('host', {
  kernelLog: z.boolean().optional().describe('Whether a kernel log that cannot be read prevents a pass'),
});

export const kernel = defineCheck({
  id: 'kernel',
  summary: 'The kernel has logged no fatal event in this boot. It guards every node, whatever its profile.',
  needs: [],
  inspects: ['bootLog'],
  liveFacts: ['bootLog'],
  dependsOn: [],
  limits: [limits],
  codes: [kernelCodes],
  judge({ node, profile, cohort }) {
    const facts = cohort.factsOf(node);
    const log = facts.bootLog?.value;
    if (!log) {
      const failure = probeFailure('bootLog', facts.bootLog?.error);
      const isNeeded = limits.of(profile).kernelLog && (cohort.spec.launch?.needsKernelLog ?? true);
      const remedy =
        'Run gpugate as root. To do without the kernel log, set `host: {kernelLog: false}` in the profile.';
      return [isNeeded ? outcome([{ ...failure, remedy }]) : skip(failure.message)];
    }
    const findings = kernelFindings(log.events, facts);
    const wrapped =
      log.wrapped &&
      limits.of(profile).kernelLog &&
      kernelCodes.warn('kernel.log-wrapped', { message: 'the start of this boot has left the kernel log' });
    return [{ ...outcome([...findings, wrapped]), ...(log.bootId && { bootId: log.bootId }) }];
  },
});
