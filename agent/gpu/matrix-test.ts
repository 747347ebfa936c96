import { range } from '../../shared/collections.ts';
import type { GpuResult } from '../../shared/facts/gpu-tests.ts';
import { roundTo } from '../../shared/stats.ts';
import type { openCublas } from './cublas.ts';
import type { Rig } from './rig.ts';

const SIZE = 8192;
const WORDS = (SIZE * SIZE) / 2;
/** Each product feeds the next, so one comparison at the end of a chain covers them all. */
const CHAIN = 16;
/** Random signs and mantissas, and four exponents, from 1/8 up to 2. Zeros would draw less power, and flatter the GPU. */
const BF16 = { type: 14, mask: 0x81ff_81ff, flip: 0x3e00_3e00 };
const FP16 = { type: 2, mask: 0x8fff_8fff, flip: 0x3000_3000 };
const MEAN_SQUARE = 0.775;
/** Keeps the values the same size along the chain. */
const ALPHA = 1 / Math.sqrt(SIZE * MEAN_SQUARE);

export type Multiply = ReturnType<typeof openCublas>;
export type MatrixLoad = ReturnType<typeof startMatrixLoad>;

/** Repeats one chain of bf16 products, each compared bit for bit with the first. GPUs before the A100 use fp16. */
export function startMatrixLoad(rig: Rig, multiply: Multiply, salt: number, spoil: boolean) {
  const { cuda, words } = rig;
  const { type, ...bits } = cuda.computeMajor >= 8 ? BF16 : FP16;
  const allocate = () => cuda.allocate(4 * WORDS);
  const [a, b, odd, even, expected] = [allocate(), allocate(), allocate(), allocate(), allocate()];
  words.fill(a, WORDS, { ...bits, salt });
  words.fill(b, WORDS, { ...bits, salt: ~salt >>> 0 });

  function chain(spoilt: boolean): void {
    for (let step = 1; step <= CHAIN; step++) {
      const [from, to] = step % 2 ? [even, odd] : [odd, even];
      multiply(SIZE, type, ALPHA, a, step === 1 ? b : from, to);
      if (spoilt && step === 2) cuda.setWords(to, bits.flip, 1);
    }
  }
  const rateOf = (products: number, seconds: number) => roundTo((products * 2 * SIZE ** 3) / seconds / 1e12, 1);
  const product = () => multiply(SIZE, type, ALPHA, a, b, odd);

  rig.queue(() => range(3).map(product))();
  const burstTFLOPS = rateOf(10, rig.queue(() => range(10).map(product))());
  chain(false);
  cuda.copy(expected, even, 4 * WORDS);

  const sensors = rig.watch('smMHz', 'temperatureC', 'memoryTemperatureC', 'powerW', 'throttledPercent');
  let chains = 0;
  let busySeconds = 0;
  return {
    /** Queues one chain, and returns a function that waits for it. */
    queue(): () => void {
      const finish = rig.queue(() => {
        chain(spoil);
        words.countDifferent(even, expected, WORDS, rig.counter);
      });
      sensors.sample();
      return () => {
        busySeconds += finish();
        chains++;
      };
    },

    /** Only what follows counts towards the rate. */
    restartTiming(): void {
      chains = 0;
      busySeconds = 0;
    },

    end(): GpuResult {
      const wrongValues = rig.takeWrongCount();
      for (const buffer of [a, b, odd, even, expected]) cuda.free(buffer);
      return {
        figures: { burstTFLOPS, sustainedTFLOPS: rateOf(chains * CHAIN, busySeconds), ...sensors.figures() },
        wrongValues,
      };
    },
  };
}

export function testMatrix(load: MatrixLoad, seconds: number): GpuResult {
  load.restartTiming();
  const endMs = performance.now() + seconds * 1000;
  do load.queue()();
  while (performance.now() < endMs);
  return load.end();
}
