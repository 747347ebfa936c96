import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { table } from '../../cli/output/text.ts';
import { required } from '../../shared/errors.ts';
import { median } from '../../shared/stats.ts';
import { openWorker } from '../rigs/worker.ts';

const MIN_SHARE = 0.98;
/** So that neither side starts on a GPU that the other has just held at its power limit. */
const REST_MS = 2000;

/** Runs the worker's copies and matrix products by turns with PyTorch's. Returns whether every rate met its target. */
export async function compareWithTorch(repeats: number): Promise<boolean> {
  const worker = await openWorker();
  const python = spawn('python3', ['test/bench/torch-rates.py'], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface({ input: python.stdout })[Symbol.asyncIterator]();
  const rows = [['FIGURE', 'GPUGATE', 'PYTORCH', 'RATIO']];
  let met = true;
  for (const test of ['copies', 'matrix'] as const) {
    const [ours, theirs] = [[], []];
    for (let repeat = 0; repeat < repeats; repeat++) {
      python.stdin.write(`${test}\n`);
      theirs.push(JSON.parse(required((await lines.next()).value, "PyTorch's answer")));
      if (test === 'matrix') await delay(REST_MS);
      ours.push((await worker.test(test)).figures);
      if (test === 'matrix') await delay(REST_MS);
    }
    for (const figure of Object.keys(theirs[0])) {
      const [a, b] = [ours, theirs].map((side) => median(side.map((figures) => figures[figure])));
      met &&= a / b >= MIN_SHARE;
      rows.push([figure, a.toFixed(1), b.toFixed(1), (a / b).toFixed(3)]);
    }
  }
  python.stdin.end();
  await worker.close();
  console.log([`${worker.gpu.model}; median of ${repeats}`, ...table(rows)].join('\n'));
  return met;
}
