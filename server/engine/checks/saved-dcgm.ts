import { oneLine } from '../../../shared/text.ts';
import { dcgmCodes, dcgmFindingOf, withTrueStatus } from '../benchmarks/dcgm/task.ts';
import { savedCodes } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { outcome } from '../model/outcome.ts';

export const savedDcgm = defineCheck({
  id: 'saved.dcgm',
  summary: 'Every test of `dcgmi diag` ran and passed.',
  savedOnly: true,
  needs: ['dcgm'],
  dependsOn: [],
  limits: [],
  codes: [dcgmCodes, savedCodes],
  judge({ facts: { dcgm } }) {
    const { tests, runtimeError, truncated } = dcgm;
    const noRun = runtimeError ?? (tests.length === 0 && !truncated ? 'it lists no test' : null);
    return [
      outcome([
        ...tests.map(withTrueStatus).map(dcgmFindingOf),
        noRun && dcgmCodes.error('dcgm.skipped', { message: `DCGM did not run: ${oneLine(noRun)}` }),
        truncated && savedCodes.error('saved.cut-off', { message: "DCGM's output stops before its end" }),
      ]),
    ];
  },
});
