import { range } from '../../shared/collections.ts';
import { type GpuResult, MATRIX_RATES, type MatrixFormat } from '../../shared/facts/gpu-tests.ts';
import { roundTo } from '../../shared/stats.ts';
import type { Cublas } from './cublas.ts';
import { ALPHA, countOffReference, FORMATS, keysOf, SIZE, TILE, wordsOf } from './matrix-formats.ts';
import type { Load, Rig } from './rig.ts';

/** Each product feeds the next, so one comparison at the end of a chain covers them all. */
const CHAIN = 16;

export interface MatrixOptions {
  format: MatrixFormat;
  salt: number;
  /** Plants a wrong value in the repeats, or the same wrong tile in every chain. */
  fault: 'passing' | 'steady' | null;
}

export interface MatrixLoad extends Load {
  queue(chains?: number): () => void;
  chainSeconds: number;
  /** Only what follows counts towards the rate. */
  restartTiming(): void;
}

/** Repeats one chain of products, each compared bit for bit with the first. GPUs before the A100 use fp16 for bf16. */
export function startMatrixLoad(rig: Rig, cublas: Cublas, { format: asked, salt, fault }: MatrixOptions): MatrixLoad {
  const { cuda, words } = rig;
  const format = asked === 'bf16' && cuda.computeCapability < 8 ? 'fp16' : asked;
  const wordCount = wordsOf(format);
  const columnBytes = (4 * wordCount) / SIZE;
  const allocate = () => cuda.allocate(4 * wordCount);
  const [a, b, odd, even, expected] = [allocate(), allocate(), allocate(), allocate(), allocate()];
  const keys = keysOf(format, salt);
  words.fill(a, wordCount, keys.a);
  words.fill(b, wordCount, keys.b);

  const multiply = cublas.multiplierOf(format);
  const product = () => multiply(ALPHA, a, b, odd);
  function firstProduct(): void {
    product();
    for (const column of range(fault === 'steady' ? TILE : 0))
      cuda.setWords(odd + BigInt(column * columnBytes), keys.a.flip, (TILE * FORMATS[format].bits) / 32);
  }
  function chain(isRepeat: boolean): void {
    firstProduct();
    for (let step = 2; step <= CHAIN; step++) {
      const [from, to] = step % 2 ? [even, odd] : [odd, even];
      multiply(ALPHA, a, from, to);
      if (isRepeat && fault === 'passing' && step === 2) cuda.setWords(to, keys.a.flip, 1);
    }
  }
  const rateOf = (products: number, seconds: number) => roundTo((products * 2 * SIZE ** 3) / seconds / 1e12, 1);

  rig.queue(firstProduct)();
  const offReference = countOffReference(format, salt, (column) =>
    cuda.read(odd + BigInt(column * columnBytes), columnBytes),
  );
  rig.queue(() => range(3).map(product))();
  const burstSeconds = rig.queue(() => range(10).map(product))();
  chain(false);
  cuda.copy(expected, even, 4 * wordCount);
  words.checksum(expected, wordCount, rig.counter);
  const checksum = rig.takeCount().toString(16);
  const recipe = `${format}, seed ${salt}, cuBLAS ${cublas.version}, ${cuda.processors} SMs`;

  const sensors = rig.watchLoad();
  let chains = 0;
  let busySeconds = 0;
  return {
    chainSeconds: (CHAIN * burstSeconds) / 10,

    queue(count = 1) {
      const finish = rig.queue(() => {
        for (const _ of range(count)) {
          chain(true);
          words.countDifferent(even, expected, wordCount, rig.counter);
        }
      });
      sensors.sample();
      return () => {
        busySeconds += finish();
        chains += count;
      };
    },

    restartTiming() {
      chains = 0;
      busySeconds = 0;
    },

    end() {
      const wrongValues = Number(rig.takeCount());
      for (const buffer of [a, b, odd, even, expected]) cuda.free(buffer);
      return {
        figures: {
          ...(asked === 'bf16' && { burstTFLOPS: rateOf(10, burstSeconds) }),
          [MATRIX_RATES[asked]]: rateOf(chains * CHAIN, busySeconds),
          ...sensors.figures(),
        },
        wrongValues,
        products: [{ recipe, checksum, offReference }],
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
