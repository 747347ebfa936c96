import type { LibraryHandle } from 'koffi';
import { messageOf } from '../../shared/errors.ts';
import type { Pointer } from './native.ts';
import { loadLibrary, output, statusCalls } from './native.ts';

const NO_TRANSPOSE = 0;
const COMPUTE_32F = 68;
const DEFAULT_ALGORITHM = -1;

/** The first candidate that loads and that `open` accepts: a newer one can load and still be too new for the driver. */
export function firstCublas<T>(candidates: string[], open: (library: LibraryHandle, path: string) => T): T {
  let refusal: string | undefined;
  for (const path of candidates) {
    try {
      return open(loadLibrary(path, ''), path);
    } catch (error) {
      if (!messageOf(error).includes('No such file')) refusal ??= messageOf(error);
    }
  }
  throw new Error(
    `${refusal ?? 'libcublas was not found'}. Install cuBLAS, or set cublas.library in the agent's config.`,
  );
}

/** Returns a function that queues C = alpha A B, for square matrices of one CUDA data type. */
export function openCublas(candidates: string[], stream: Pointer) {
  return firstCublas(candidates, (library) => {
    const bind = statusCalls(library, (name, status) => new Error(`${name} failed with cuBLAS status ${status}`));
    const handle = output(bind('cublasCreate_v2', 'void*'));
    bind('cublasSetStream_v2', 'uint64_t, uint64_t')(handle, stream);
    const matrix = 'uint64_t, int, int';
    const gemm = bind(
      'cublasGemmEx',
      `uint64_t, int, int, int, int, int, void*, ${matrix}, ${matrix}, void*, ${matrix}, int, int`,
    );
    const beta = Float32Array.of(0);
    return (size: number, type: number, alpha: number, a: Pointer, b: Pointer, c: Pointer): void => {
      const shape = [NO_TRANSPOSE, NO_TRANSPOSE, size, size, size];
      gemm(
        handle,
        ...shape,
        Float32Array.of(alpha),
        a,
        type,
        size,
        b,
        type,
        size,
        beta,
        c,
        type,
        size,
        COMPUTE_32F,
        DEFAULT_ALGORITHM,
      );
    };
  });
}
