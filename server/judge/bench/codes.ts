import { defineCodes } from '../check.ts';

export const benchCodes = defineCodes({
  'test.unsettled': {
    meaning: 'Something went wrong, but it could not be confirmed or put down to one node',
    remedy: 'Run again, together with two nodes that have passed.',
  },
  'test.unsteady': {
    meaning: 'It passed, but only after some bad attempts',
    remedy: 'Watch for a repeat, which would point to a marginal part.',
  },
});
