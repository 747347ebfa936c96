import { unique } from '../collections.ts';
import type { GpuBurn } from '../facts/saved-tools.ts';
import { sum } from '../stats.ts';
import { ascending } from './scan.ts';

export const isGpuBurn = (text: string): boolean =>
  /% +proc'd: |^\s{0,8}(?:Burning for \d+ seconds|Tested \d+ GPUs:)/m.test(text);

export function parseGpuBurn(text: string): GpuBurn {
  const verdicts = [...text.matchAll(/^\s{0,16}GPU (\d{1,3}): (OK|FAULTY)/gm)];
  // Its progress lines count each GPU's errors, and are all that a run that was stopped leaves.
  const erring = [...text.matchAll(/proc'd: .{0,1000}? errors: (.{0,1000}?) temps:/g)].flatMap(([, counts = '']) =>
    counts.split(/ ?- /).flatMap((count, gpu) => (Number.parseInt(count, 10) > 0 ? gpu : [])),
  );
  const tested = sum([...text.matchAll(/Tested (\d{1,3}) GPUs:/g)].map(([, count]) => Number(count)));
  return {
    tested,
    faulty: ascending(unique([...erring, ...verdicts.flatMap(([, gpu, word]) => (word === 'OK' ? [] : Number(gpu)))])),
    died: text.includes('(DIED!)'),
    truncated: tested === 0 || verdicts.length < tested || text.lastIndexOf("proc'd: ") > text.lastIndexOf('Tested '),
  };
}
