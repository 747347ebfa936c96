import koffi, { type LibraryHandle } from 'koffi';
import { messageOf } from '../../shared/errors.ts';
import { MiB } from '../../shared/units.ts';

// koffi calls C on stacks of its own, of 2 MiB, or 128 KiB when async. NCCL holds less than Linux's usual 8 MiB unsafe.
const STACK_BYTES = 8 * MiB;
koffi.config({ sync_stack_size: STACK_BYTES, async_stack_size: STACK_BYTES });

/** Handles and device pointers travel as 64-bit integers. */
export type Pointer = bigint;

export function loadLibrary(name: string, advice: string): LibraryHandle {
  try {
    return koffi.load(name);
  } catch (error) {
    throw new Error(
      `${name} cannot be loaded (${messageOf(error).replace(/^Failed to load shared library: /, '')}). ${advice}`,
    );
  }
}

/** Binds C functions that return a status code, so that any but 0 throws. */
export function statusCalls(library: LibraryHandle, toError: (name: string, status: number) => Error) {
  return (name: string, parameters: string) => {
    const call = library.func(`int ${name}(${parameters})`);
    return (...args: unknown[]): void => {
      const status: number = call(...args);
      if (status !== 0) throw toError(name, status);
    };
  };
}

/** The 64-bit value that a call writes through its pointer argument. */
export function output(call: (into: BigUint64Array) => void): bigint {
  const into = new BigUint64Array(1);
  call(into);
  return into[0] ?? 0n;
}

/** Lends the call a C array of pointers, one to each value. */
export function withPointersTo(values: bigint[], call: (pointers: BigUint64Array) => void): void {
  const memory: unknown = koffi.alloc('uint64_t', values.length);
  try {
    for (const [index, value] of values.entries()) koffi.encode(memory, 8 * index, 'uint64_t', value);
    call(BigUint64Array.from(values, (_, index) => koffi.address(memory) + BigInt(8 * index)));
  } finally {
    koffi.free(memory);
  }
}
