// npm run bench -- training [REPEATS]
// Runs the training benchmark by turns with the same loop under plain torchrun, on one GPU, and then each other model once.

import { execFileSync } from 'node:child_process';
import { MARK } from '../../agent/gpu/protocol.ts';
import { range } from '../../shared/collections.ts';
import { median } from '../../shared/stats.ts';

const MAX_DIFFERENCE = 0.02;
const MIN_MFU = 0.4;
/** Of an H100 SXM or an H200. */
const PEAK_FLOPS = 989e12;

const outputOf = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: 'utf8' }).trim();
const [uuid, name] = outputOf('nvidia-smi', '--query-gpu=uuid,name', '--format=csv,noheader', '--id=0').split(', ');

function train(model: string, shard: boolean) {
  const place = { address: '127.0.0.1', port: 29_611, ranks: 1, firstRank: 0, gpus: [{ uuid, cpus: [] }], env: {} };
  const job = {
    ...place,
    model,
    shard,
    steps: 20,
    startSeconds: 120,
    deadlineSeconds: 120,
    test: { delaySeconds: 0, corruptWeights: false },
  };
  const [{ result, message }] = JSON.parse(
    outputOf('python3', 'agent/training/train.py', JSON.stringify(job)).split(MARK)[1],
  ).ranks;
  if (!result) throw new Error(message);
  const rate = (1000 * result.tokensAStep) / result.stepMs;
  const mfu = (rate * result.flopsAToken) / PEAK_FLOPS;
  console.log(
    `${model}${shard ? ' with FSDP' : ''}: ${rate.toFixed(0)} tokens/s, MFU ${(100 * mfu).toFixed(1)}%, waiting ${result.waitMs.toFixed(1)} of ${result.stepMs.toFixed(1)} ms, first pass ${result.forward}`,
  );
  return { rate, mfu };
}

function plainRate() {
  const printed = outputOf(
    'python3',
    '-m',
    'torch.distributed.run',
    '--master-addr=127.0.0.1',
    'test/bench/plain-training.py',
  );
  const [rate, memoryGiB] = printed.split('\n').at(-1).split(' ').map(Number);
  console.log(`torchrun: ${rate.toFixed(0)} tokens/s, in ${memoryGiB.toFixed(1)} GiB`);
  return rate;
}

const turns = range(Number(process.argv[2] ?? 3)).map(() => ({ plain: plainRate(), ...train('1b', false) }));
const [plain, rate, mfu] = ['plain', 'rate', 'mfu'].map((figure) => median(turns.map((turn) => turn[figure])));
console.log(`${name}: ${(rate / plain).toFixed(3)} of torchrun's rate, at ${(100 * mfu).toFixed(1)}% utilisation`);
train('7b', true);
process.exit(Math.abs(rate / plain - 1) <= MAX_DIFFERENCE && mfu >= MIN_MFU ? 0 : 1);
