import { loadLibrary, output, type Pointer, statusCalls, withPointersTo } from './native.ts';

const NOT_READY = 600;
const STREAM_NON_BLOCKING = 1;
const COMPUTE_MODE = 20;
const PROCESSOR_COUNT = 16;
const COMPUTE_MAJOR = 75;
const COMPUTE_MINOR = 76;

export type CudaDevice = ReturnType<typeof openCuda>;
export type Cuda = Omit<CudaDevice, 'withNewStream'>;

/** One GPU through CUDA's driver API, with one stream. */
export function openCuda(pciAddress: string, uuid: string) {
  const library = loadLibrary('libcuda.so.1', "Install NVIDIA's driver.");
  const errorName = library.func('int cuGetErrorName(int, _Out_ const char**)');
  const toError = (name: string, status: number) => {
    const text: (string | null)[] = [null];
    errorName(status, text);
    return new Error(`${name} failed with ${text[0] ?? 'an unknown error'} (${status})`);
  };
  const bind = statusCalls(library, toError);

  bind('cuInit', 'uint')(0);
  // CUDA's device order need not be nvidia-smi's.
  const deviceAt = (address: string) =>
    Number(output((into) => bind('cuDeviceGetByPCIBusId', 'void*, const char*')(into, address)));
  const device = deviceAt(pciAddress);
  const found = Buffer.alloc(16);
  bind('cuDeviceGetUuid_v2', 'void*, int')(found, device);
  if (found.toString('hex') !== uuid.replace(/^GPU-|-/g, '').toLowerCase()) {
    throw new Error(`CUDA's device at ${pciAddress} is ${found.toString('hex')}, not ${uuid}. Is MIG on?`);
  }
  const contextOf = (each: number) => output((into) => bind('cuDevicePrimaryCtxRetain', 'void*, int')(into, each));
  const enter = bind('cuCtxSetCurrent', 'uint64_t');
  const context = contextOf(device);
  enter(context);

  const streamQuery = library.func('int cuStreamQuery(uint64_t)');
  const eventQuery = library.func('int cuEventQuery(uint64_t)');
  const isDone = (name: string, status: number) => {
    if (status !== 0 && status !== NOT_READY) throw toError(name, status);
    return status === 0;
  };
  const memAlloc = bind('cuMemAlloc_v2', 'void*, size_t');
  const memFree = bind('cuMemFree_v2', 'uint64_t');
  const memGetInfo = bind('cuMemGetInfo_v2', 'void*, void*');
  const memset = bind('cuMemsetD32Async', 'uint64_t, uint, size_t, uint64_t');
  const copyToHost = bind('cuMemcpyDtoH_v2', 'void*, uint64_t, size_t');
  const eventCreate = bind('cuEventCreate', 'void*, uint');
  const eventRecord = bind('cuEventRecord', 'uint64_t, uint64_t');
  const eventElapsed = bind('cuEventElapsedTime', 'void*, uint64_t, uint64_t');
  const launch = bind('cuLaunchKernel', 'uint64_t, uint, uint, uint, uint, uint, uint, uint, uint64_t, void*, void*');

  const copy = bind('cuMemcpyAsync', 'uint64_t, uint64_t, size_t, uint64_t');
  const allocate = (bytes: number): Pointer => output((into) => memAlloc(into, bytes));

  const attributeOf = (attribute: number, each: number) =>
    Number(output((into) => bind('cuDeviceGetAttribute', 'void*, int, int')(into, attribute, each)));

  /** Null where this GPU cannot reach the other directly, or the other admits only its own worker. */
  function allocateOnPeer(address: string, bytes: number) {
    const other = deviceAt(address);
    if (attributeOf(COMPUTE_MODE, other) !== 0) return null;
    if (!output((into) => bind('cuDeviceCanAccessPeer', 'void*, int, int')(into, device, other))) return null;
    const far = contextOf(other);
    bind('cuCtxEnablePeerAccess', 'uint64_t, uint')(far, 0);
    enter(far);
    const pointer = allocate(bytes);
    enter(context);
    const free = () => {
      memFree(pointer);
      bind('cuCtxDisablePeerAccess', 'uint64_t')(far);
      bind('cuDevicePrimaryCtxRelease_v2', 'int')(other);
    };
    return { pointer, free };
  }

  const onStream = (stream: Pointer) => ({
    stream,
    computeCapability: attributeOf(COMPUTE_MAJOR, device) + attributeOf(COMPUTE_MINOR, device) / 10,
    processors: attributeOf(PROCESSOR_COUNT, device),
    allocateOnPeer,
    /** Pinned, on the NUMA node that the worker is bound to. */
    allocateHost: (bytes: number): Pointer => output((into) => bind('cuMemAllocHost_v2', 'void*, size_t')(into, bytes)),
    freeHost: (pointer: Pointer): void => bind('cuMemFreeHost', 'uint64_t')(pointer),
    /** Between any two kinds of memory. */
    copy: (to: Pointer, from: Pointer, bytes: number): void => copy(to, from, bytes, stream),
    allocate,
    free: (pointer: Pointer): void => memFree(pointer),
    memory() {
      const total = new BigUint64Array(1);
      const freeBytes = Number(output((into) => memGetInfo(into, total)));
      return { freeBytes, freeShare: freeBytes / Number(total[0]) };
    },
    setWords: (pointer: Pointer, word: number, count: number): void => memset(pointer, word, count, stream),
    /** These two only after the stream is idle. */
    readUint64: (pointer: Pointer): bigint => output((into) => copyToHost(into, pointer, 8)),
    read(pointer: Pointer, bytes: number): Buffer {
      const into = Buffer.alloc(bytes);
      copyToHost(into, pointer, bytes);
      return into;
    },
    isIdle: (): boolean => isDone('cuStreamQuery', streamQuery(stream)),
    hasHappened: (event: Pointer): boolean => isDone('cuEventQuery', eventQuery(event)),
    createEvent: (): Pointer => output((into) => eventCreate(into, 0)),
    recordEvent: (event: Pointer): void => eventRecord(event, stream),
    elapsedUs(start: Pointer, end: Pointer): number {
      const milliseconds = new Float32Array(1);
      eventElapsed(milliseconds, start, end);
      return (milliseconds[0] ?? 0) * 1000;
    },
    /** Compiles PTX with the driver, and returns a launcher. Every kernel parameter takes a 64-bit slot. */
    loadKernel(ptx: string, name: string) {
      const module = output((into) => bind('cuModuleLoadData', 'void*, const char*')(into, ptx));
      const kernel = output((into) => bind('cuModuleGetFunction', 'void*, uint64_t, const char*')(into, module, name));
      return (blocks: number, threads: number, values: bigint[]): void =>
        withPointersTo(values, (pointers) => launch(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, null));
    },
  });

  const withNewStream = () =>
    onStream(output((into) => bind('cuStreamCreate', 'void*, uint')(into, STREAM_NON_BLOCKING)));
  return { ...withNewStream(), withNewStream };
}
