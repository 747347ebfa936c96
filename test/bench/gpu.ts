// npm run bench -- gpu [PATH/all_reduce_perf] [--repeats N] [--only all_reduce,...] [--ranks 2,4] [--max-mib 256]
//   [--nccl-library PATH] [--no-torch]
// Runs gpugate by turns with PyTorch and, if one is named, an MPI build of nccl-tests, on one GPU.

import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { table } from '../../cli/output/text.ts';
import { ranksOf } from '../../server/engine/kit/nccl/measure.ts';
import { COLLECTIVES, type Collective } from '../../shared/collectives.ts';
import { parseNcclTests } from '../../shared/formats/nccl-tests.ts';
import { median } from '../../shared/stats.ts';
import { formatSize, KiB, MiB } from '../../shared/units.ts';
import { NODES, startSharedGpuFleet } from '../rigs/shared-gpu.ts';
import { compareWithTorch } from './torch.ts';

const SMALLEST_BYTES = KiB;
const MAX_DIFFERENCE = 0.03;
const MAX_WARM_SHARE = 0.2;

const text = (fallback: string) => ({ type: 'string' as const, default: fallback });
const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    'no-torch': { type: 'boolean' },
    repeats: text('3'),
    only: text(COLLECTIVES.join()),
    ranks: text('2'),
    'max-mib': text('256'),
    'nccl-library': text('libnccl.so.2'),
  },
});
const SIZES = [64, 256, 1024, 4096].filter((size) => size <= Number(flags['max-mib'])).map((size) => size * MiB);
let met = flags['no-torch'] || (await compareWithTorch(Number(flags.repeats)));
if (!positionals[0]) process.exit(met ? 0 : 1);
if (!existsSync(positionals[0])) {
  console.error('Give the path of an all_reduce_perf that was built with MPI.');
  process.exit(2);
}

async function ncclTests(collective: Collective, ranks: number, sizes: number[]) {
  const program = [
    join(dirname(positionals[0]), `${collective}_perf`),
    ...`-b ${sizes[0]} -e ${sizes.at(-1)} -f 4 -w 5 -n 20`.split(' '),
  ];
  const rankArgs = NODES.slice(0, ranks).map((node) => {
    const env = [`NCCL_HOSTID=${node}`, 'NCCL_SOCKET_IFNAME=lo', 'NCCL_TESTS_DEVICE=0', 'NCCL_DEBUG=VERSION'];
    return ['-np', '1', 'env', ...env, ...program];
  });
  const args = [
    '--allow-run-as-root',
    '--oversubscribe',
    '--bind-to',
    'none',
    ...rankArgs.flatMap((each, i) => (i ? [':', ...each] : each)),
  ];
  const { stdout } = await promisify(execFile)('mpirun', args);
  const [run] = parseNcclTests(stdout)?.runs ?? [];
  if (run?.status !== 'ok' || run.ranks !== ranks)
    throw new Error(`nccl-tests did not run on ${ranks} ranks:\n${stdout}`);
  return { timesUs: run.rows.map((row) => row.outOfPlace.timeUs), version: run.ncclVersion };
}

const fleet = await startSharedGpuFleet(flags['nccl-library']);
const held = await fleet.lease();

async function gpugate(collective: Collective, ranks: number, sizes: number[]) {
  const steps = sizes.map((sizeBytes) => ({ collective, sizeBytes }));
  const { sizes: figures, trouble, errors, attempt } = await held.collectives(NODES.slice(0, ranks), steps);
  if (trouble || figures.length === 0) throw new Error(`gpugate did not measure: ${JSON.stringify(trouble ?? errors)}`);
  return { timesUs: figures.map(({ timeUs }) => timeUs), version: ranksOf(attempt.results[0])[0].log.version };
}

async function tenTimesSeconds(work: () => Promise<unknown>) {
  const startMs = performance.now();
  for (let i = 0; i < 10; i++) await work();
  return (performance.now() - startMs) / 1000;
}

try {
  const smallest = ['all_reduce', 2, [SMALLEST_BYTES]] as const;
  const versions = [(await gpugate(...smallest)).version, (await ncclTests(...smallest)).version];
  if (versions[0] !== versions[1])
    throw new Error(`the NCCL versions differ (${versions.join(' and ')}); pass --nccl-library`);
  console.log(`${held.gpu.model}, NCCL ${versions[0]}; median of ${flags.repeats}, with (least to most), in ms`);

  const ours = await tenTimesSeconds(() => gpugate(...smallest));
  const theirs = await tenTimesSeconds(() => ncclTests(...smallest));
  met &&= ours / theirs <= MAX_WARM_SHARE;
  console.log(
    `Ten pair rounds of ${formatSize(SMALLEST_BYTES)}: ${ours.toFixed(2)} s warm, ${theirs.toFixed(2)} s by mpirun; ratio ${(ours / theirs).toFixed(3)}`,
  );

  for (const ranks of flags.ranks.split(',').map(Number)) {
    for (const collective of flags.only.split(',') as Collective[]) {
      const samples: number[][][] = [[], []];
      for (let repeat = 0; repeat < Number(flags.repeats); repeat++) {
        samples[0].push((await gpugate(collective, ranks, SIZES)).timesUs);
        samples[1].push((await ncclTests(collective, ranks, SIZES)).timesUs);
      }
      const rows = SIZES.map((size, index) => {
        const [a, b] = samples.map((side) => side.map((times) => times[index] / 1000));
        const cell = (ms: number[]) =>
          `${median(ms).toFixed(1)} (${Math.min(...ms).toFixed(1)} to ${Math.max(...ms).toFixed(1)})`;
        const difference = median(a) / median(b) - 1;
        met &&= Math.abs(difference) <= MAX_DIFFERENCE;
        return [
          collective.padEnd(14, '.'),
          `${ranks} ranks`,
          formatSize(size),
          `gpugate ${cell(a)}`,
          `nccl-tests ${cell(b)}`,
          `${(difference * 100).toFixed(1)}%`,
        ];
      });
      console.log(table(rows).join('\n'));
    }
  }
} finally {
  await held.release();
  await fleet.sandbox.close();
}
console.log(met ? 'Every target is met.' : 'A target is missed.');
process.exit(met ? 0 : 1);
