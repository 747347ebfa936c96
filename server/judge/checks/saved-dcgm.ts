import { unique } from '../../../shared/collections.ts';
import type { DcgmiTest } from '../../../shared/facts/dcgmi-diag.ts';
import { oneLine } from '../../../shared/text.ts';
import { defineCheck, defineCodes, type MaybeFinding, outcome } from '../check.ts';
import { savedCodes } from '../saved-codes.ts';

export const dcgmCodes = defineCodes({
  'dcgm.test': { meaning: 'A DCGM diagnostic failed, or warned', remedy: "Follow DCGM's own advice, in the message." },
  'dcgm.skipped': {
    meaning: 'A DCGM diagnostic was skipped, or none ran. That is not a pass',
    remedy: "Install or enable that test's plugin, and run `dcgmi diag` again.",
  },
});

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
        ...tests.map(dcgmFindingOf),
        noRun && dcgmCodes.error('dcgm.skipped', { message: `DCGM did not run: ${oneLine(noRun)}` }),
        truncated && savedCodes.error('saved.cut-off', { message: "DCGM's output stops before its end" }),
      ]),
    ];
  },
});

export function dcgmFindingOf({ name: part, status, results }: DcgmiTest): MaybeFinding {
  const own = results.filter((result) => result.status === status);
  const gpus = unique(own.flatMap((result) => result.gpus));
  const said = unique(own.flatMap(({ warnings }) => warnings.map(({ message }) => message))).join('; ');
  const details = `${gpus.length > 0 ? ` on GPU ${gpus.join(', ')}` : ''}${said ? `: ${oneLine(said)}` : ''}`;
  if (status === 'fail' || status === 'warn')
    return dcgmCodes.at(status, 'dcgm.test', { part, message: `${part} ${status}ed${details}` });
  return (
    status !== 'pass' &&
    dcgmCodes.error('dcgm.skipped', { part, message: `${part} gave no result (${status})${details}` })
  );
}
