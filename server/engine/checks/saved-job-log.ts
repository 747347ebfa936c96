import { JOB_ERRORS, NEXT_TIME, quoteOf } from '../../../shared/job-errors.ts';
import { savedCodes } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome } from '../model/outcome.ts';

const codes = defineCodes({
  'job.died': {
    meaning: 'The job ended in an error of its own, or of no known cause. That says nothing of its nodes',
    remedy: NEXT_TIME,
  },
  'job.hung': { meaning: 'The job waited in a collective until it timed out', remedy: JOB_ERRORS.timeout.remedy },
  'job.unfinished': {
    meaning:
      "Nothing shows how the job ended. It only warns for NCCL's lines alone, or a RAS report, that show no fault",
    remedy: `If it still runs, use \`gpugate diagnose\`. ${NEXT_TIME}`,
  },
});

export const savedJobLog = defineCheck({
  id: 'saved.job-log',
  summary: "A job's log shows that it ran to its end.",
  savedOnly: true,
  needs: ['jobLog'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes, codes],
  judge({ facts: { jobLog } }) {
    const findings = jobLog.errors.map(({ id, rank, host, line }) => {
      const { origin, cause, remedy } = JOB_ERRORS[id];
      const who = [rank !== null && `rank ${rank}`, host].filter(Boolean).join(' on ') || 'it';
      const details = { message: `${cause}; ${quoteOf(who, { id, line })}`, remedy };
      if (origin === 'node' || origin === 'path') return savedCodes.fail('saved.failed', details);
      return codes.error(origin === 'hang' ? 'job.hung' : 'job.died', details);
    });
    const unfinished =
      jobLog.outcome === 'unknown' &&
      codes.at(jobLog.isSnapshot ? 'warn' : 'error', 'job.unfinished', {
        message: jobLog.isSnapshot
          ? 'NCCL shows no fault, but this does not say whether the job got on'
          : 'it shows neither an error nor the end of the job, which may be running, hung or killed',
      });
    return [outcome([...findings, unfinished])];
  },
});
