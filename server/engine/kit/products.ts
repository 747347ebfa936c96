import { groupBy } from '../../../shared/collections.ts';
import type { Product } from '../../../shared/facts/gpu-tests.ts';
import type { Finding } from '../../../shared/finding.ts';
import { plural } from '../../../shared/text.ts';
import type { Cohort } from '../model/check.ts';
import { benchCodes } from './codes.ts';
import { gpuCodes } from './gpu-tests.ts';

// A GPU that is wrong the same way each time agrees with itself. It takes like GPUs, or the CPU, to show it.

export interface GpuProduct extends Product {
  node: string;
  pciAddress: string;
}

export interface ProductVerdict {
  /** `disputed`: two GPUs differ, and nothing says which is right. `library`: like GPUs agree, but not with the CPU. */
  state: 'good' | 'wrong' | 'disputed' | 'library';
  detail: string;
  /** Those that gave these bits, this one included. */
  likeGpus: number;
}

export function compareProducts(cohort: Cohort, all: readonly GpuProduct[]): (product: GpuProduct) => ProductVerdict {
  const gpuOf = ({ node, pciAddress }: GpuProduct) => `${node} ${pciAddress}`;
  function kindOf({ node, pciAddress, recipe }: GpuProduct): string {
    const { gpus = [], driver } = cohort.factsOf(node).gpus?.value ?? {};
    return `${gpus.find((gpu) => gpu.pciAddress === pciAddress)?.model} ${driver} ${recipe}`;
  }
  const kinds = new Map(
    [...groupBy(all, kindOf)].map(([kind, alike]) => [
      kind,
      [...groupBy(alike, ({ checksum }) => checksum)].map(([checksum, own]) => ({
        checksum,
        gpus: new Set(own.map(gpuOf)),
        suitsCpu: own.every(({ offReference }) => offReference === 0),
      })),
    ]),
  );

  return (product) => {
    const answers = kinds.get(kindOf(product)) ?? [];
    const likeGpus = answers.find(({ checksum }) => checksum === product.checksum)?.gpus.size ?? 1;
    const rivals = answers.filter(({ checksum, suitsCpu }) => checksum !== product.checksum && suitsCpu);
    const verdict = (state: ProductVerdict['state'], detail = '') => ({ state, detail, likeGpus });
    if (product.offReference > 0)
      return verdict(
        likeGpus > 1 && rivals.length === 0 ? 'library' : 'wrong',
        `a product differs from the CPU's in ${plural(product.offReference, 'sampled value')}`,
      );
    // No two faulty GPUs give the same wrong bits, so any that agree are right.
    if (likeGpus > 1 || rivals.length === 0) return verdict('good');
    const most = Math.max(...rivals.map(({ gpus }) => gpus.size));
    return verdict(most > 1 ? 'wrong' : 'disputed', `its products differ from those of ${plural(most, 'like GPU')}`);
  };
}

/** For a product that proves nothing either way. */
export function productDoubt({ state, detail, likeGpus }: ProductVerdict, part: string): Finding | null {
  if (state === 'disputed')
    return benchCodes.error('test.unsettled', {
      part,
      message: `${part}: ${detail}, and no third says which is right`,
    });
  if (state !== 'library') return null;
  return gpuCodes.error('gpu.worker', {
    part,
    message: `${part}: ${detail}, and ${likeGpus} like GPUs agree on them`,
    remedy: "The cause is more likely cuBLAS than the GPUs. Name another under cublas.library in the agent's config.",
  });
}
