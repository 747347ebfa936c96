import { defineCodes } from './check.ts';

export const savedCodes = defineCodes({
  'saved.failed': {
    meaning: 'The saved run ended in an error',
    remedy:
      'Mend the cause that the message quotes, and run it again. With NCCL, the rank that logs an error is often not the cause.',
  },
  'saved.cut-off': {
    meaning: 'The saved output stops short: the run hung, was killed, or was not copied whole',
    remedy: 'Ask for the whole output.',
  },
  'saved.slow': {
    meaning: "A saved figure misses the profile's limit",
    remedy: 'Run `gpugate run` on those nodes, to find the part at fault.',
  },
  'saved.unjudged': {
    meaning: "The saved run does not show what the profile's floors are about, or its data was not checked",
    remedy: 'Ask for a run of the size and shape that the message names.',
  },
  'saved.warning': { meaning: 'The tool itself warned of something', remedy: 'Read the warning in the file.' },
});

/** The finding for a run that did not end well. */
export function statusFinding(
  subject: string,
  status: 'ok' | 'failed' | 'truncated',
  error: string | null | undefined,
) {
  if (status === 'ok') return null;
  return status === 'failed'
    ? savedCodes.fail('saved.failed', { message: `${subject} failed${error ? `: ${error}` : ''}` })
    : savedCodes.error('saved.cut-off', { message: `${subject} stops before its end` });
}
