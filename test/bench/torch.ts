import { execFileSync, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { table } from '../../cli/output/text.ts';
import { required } from '../../shared/errors.ts';
import { MATRIX_FORMATS } from '../../shared/facts/gpu-tests.ts';
import { median } from '../../shared/stats.ts';
import { openWorker } from '../rigs/worker.ts';

const MIN_SHARE = 0.98;
const MIN_POWER_SHARE = 0.95;
/** So that neither side starts on a GPU that the other has just held at its power limit. */
const REST_MS = 2000;

/** Runs the worker's copies and matrix products by turns with PyTorch's. Returns whether every rate met its target. */
export async function compareWithTorch(repeats: number): Promise<boolean> {
  const worker = await openWorker();
  const python = spawn('python3', ['test/bench/torch-rates.py'], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface({ input: python.stdout })[Symbol.asyncIterator]();
  const rows = [['FIGURE', 'GPUGATE', 'PYTORCH', 'RATIO']];
  const limitW = Number(
    execFileSync('nvidia-smi', ['--query-gpu=power.limit', '--format=csv,noheader,nounits', '--id=0']),
  );
  let met = true;
  for (const test of ['copies', ...MATRIX_FORMATS]) {
    const [ours, theirs] = [[], []];
    for (let repeat = 0; repeat < repeats; repeat++) {
      python.stdin.write(`${test}\n`);
      theirs.push(JSON.parse(required((await lines.next()).value, "PyTorch's answer")));
      if (test !== 'copies') await delay(REST_MS);
      ours.push(
        (await worker.test(test === 'copies' ? test : 'matrix', test === 'copies' ? {} : { format: test })).figures,
      );
      if (test !== 'copies') await delay(REST_MS);
    }
    for (const figure of Object.keys(theirs[0])) {
      const [a, b] = [ours, theirs].map((side) => median(side.map((figures) => figures[figure])));
      met &&= a / b >= MIN_SHARE;
      rows.push([figure, a.toFixed(1), b.toFixed(1), (a / b).toFixed(3)]);
    }
    if (test === 'copies') continue;
    const powerW = median(ours.map((figures) => figures.powerW));
    met &&= powerW / limitW >= MIN_POWER_SHARE;
    rows.push([`${test}: W, and the limit`, `${powerW}`, `${limitW}`, (powerW / limitW).toFixed(3)]);
  }
  python.stdin.end();
  await worker.close();
  console.log([`${worker.gpu.model}; median of ${repeats}`, ...table(rows)].join('\n'));
  return met;
}
