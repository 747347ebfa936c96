import type { Mlxlink } from '../facts/fabric.ts';
import { oneLine } from '../text.ts';
import { findJson, integerAt, stringAt, valueAt } from './json.ts';
import { toCounter, toNumber } from './scan.ts';

const OPERATION = 'Operational Info';
const COUNTERS = 'Physical Counters and BER Info';

/** Reads `mlxlink --json`, which has the counters only with -c. */
export function parseMlxlink(text: string): Mlxlink | null {
  const report = findJson(text)
    .map((document) => document.value)
    .find((value) => valueAt(value, 'result', 'output', OPERATION) ?? stringAt(value, 'status', 'message'));
  if (report === undefined) return null;
  const statusCode = integerAt(report, 'status', 'code');
  // Some versions leave their colour codes inside the strings.
  const tidy = (value: string | null) => oneLine((value ?? '').slice(0, 2000));
  const field = (section: string, name: string) => {
    const value = tidy(stringAt(report, 'result', 'output', section, name));
    return value === '' || value === 'N/A' ? null : value;
  };
  return {
    statusCode,
    error: statusCode ? tidy(stringAt(report, 'status', 'message')) || `status ${statusCode}` : null,
    state: field(OPERATION, 'State'),
    physicalState: field(OPERATION, 'Physical state'),
    speed: field(OPERATION, 'Speed'),
    width: field(OPERATION, 'Width'),
    rawBer: toNumber(field(COUNTERS, 'Raw Physical BER')),
    effectiveBer: toNumber(field(COUNTERS, 'Effective Physical BER')),
    symbolBer: toNumber(field(COUNTERS, 'Symbol BER')),
    effectiveErrors: toCounter(field(COUNTERS, 'Effective Physical Errors')),
    linkDowns: toCounter(field(COUNTERS, 'Link Down Counter')),
    minutesSinceClear: toNumber(field(COUNTERS, 'Time Since Last Clear [Min]')),
    recommendation: field('Troubleshooting Info', 'Recommendation'),
  };
}
