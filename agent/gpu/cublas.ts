import type { LibraryHandle } from 'koffi';
import { messageOf } from '../../shared/errors.ts';
import type { MatrixFormat } from '../../shared/facts/gpu-tests.ts';
import { MiB } from '../../shared/units.ts';
import type { Cuda } from './cuda.ts';
import { FORMATS, SIZE } from './matrix-formats.ts';
import type { Pointer } from './native.ts';
import { loadLibrary, output, statusCalls } from './native.ts';

const NO_TRANSPOSE = 0;
const TRANSPOSE = 1;
const FLOAT32 = 0;
const TRANSPOSE_A = 3;
const FAST_ACCUMULATION = 25;
const WORKSPACE_BYTES = 32 * MiB;
const FIRST_WITH_FP8 = { computeCapability: 8.9, cublas: 120_100 };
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

/** Queues C = alpha A B. */
type Multiply = (alpha: number, a: Pointer, b: Pointer, c: Pointer) => void;
type Bind = ReturnType<typeof statusCalls>;

export type Cublas = ReturnType<typeof openCublas>;

const ZERO = Float32Array.of(0);

export function openCublas(candidates: string[], cuda: Cuda) {
  return firstCublas(candidates, (library) => {
    const bind = statusCalls(library, (name, status) => new Error(`${name} failed with cuBLAS status ${status}`));
    const handle = output(bind('cublasCreate_v2', 'void*'));
    bind('cublasSetStream_v2', 'uint64_t, uint64_t')(handle, cuda.stream);
    const version = Number(output((into) => bind('cublasGetVersion_v2', 'uint64_t, void*')(handle, into)));
    const matrix = 'uint64_t, int, int';
    const gemm = bind(
      'cublasGemmEx',
      `uint64_t, int, int, int, int, int, void*, ${matrix}, ${matrix}, void*, ${matrix}, int, int`,
    );
    let inFp8: Multiply | undefined;
    return {
      version,
      hasFp8: cuda.computeCapability >= FIRST_WITH_FP8.computeCapability && version >= FIRST_WITH_FP8.cublas,
      multiplierOf(format: MatrixFormat): Multiply {
        if (format === 'fp8') {
          inFp8 ??= fp8Multiplier(bind, cuda);
          return inFp8;
        }
        const shape = [NO_TRANSPOSE, NO_TRANSPOSE, SIZE, SIZE, SIZE];
        const at = (pointer: Pointer) => [pointer, FORMATS[format].type, SIZE];
        const method = [COMPUTE_32F, DEFAULT_ALGORITHM];
        return (alpha, a, b, c) =>
          gemm(handle, ...shape, Float32Array.of(alpha), ...at(a), ...at(b), ZERO, ...at(c), ...method);
      },
    };
  });
}

/** Only cuBLASLt, which cuBLAS loads, has FP8. It takes A transposed, and accumulates as training's forward pass does. */
function fp8Multiplier(bind: Bind, cuda: Cuda): Multiply {
  const handle = output(bind('cublasLtCreate', 'void*'));
  const operation = output((into) => bind('cublasLtMatmulDescCreate', 'void*, int, int')(into, COMPUTE_32F, FLOAT32));
  const set = bind('cublasLtMatmulDescSetAttribute', 'uint64_t, int, void*, size_t');
  set(operation, TRANSPOSE_A, Int32Array.of(TRANSPOSE), 4);
  set(operation, FAST_ACCUMULATION, Int8Array.of(1), 1);
  const createLayout = bind('cublasLtMatrixLayoutCreate', 'void*, int, uint64_t, uint64_t, int64_t');
  const layoutOf = (format: MatrixFormat) =>
    output((into) => createLayout(into, FORMATS[format].type, SIZE, SIZE, SIZE));
  const [fp8, workspace] = [layoutOf('fp8'), cuda.allocate(WORKSPACE_BYTES)];
  // Never read, since its factor is 0.
  const addend = [0n, layoutOf('bf16')];
  const matrix = 'uint64_t, uint64_t';
  const matmul = bind(
    'cublasLtMatmul',
    `uint64_t, uint64_t, void*, ${matrix}, ${matrix}, void*, ${matrix}, ${matrix}, void*, uint64_t, size_t, uint64_t`,
  );
  const rest = [null, workspace, WORKSPACE_BYTES, cuda.stream];
  return (alpha, a, b, c) =>
    matmul(handle, operation, Float32Array.of(alpha), a, fp8, b, fp8, ZERO, ...addend, c, fp8, ...rest);
}
