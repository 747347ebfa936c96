import koffi from 'koffi';
import { type Collective, ELEMENT_BYTES, UNIQUE_ID_BYTES } from '../../shared/collectives.ts';
import { ncclVersionOf } from '../../shared/nccl-version.ts';
import { loadLibrary, output, type Pointer, statusCalls } from './native.ts';

const FLOAT32 = 7;
const SUM = 0;
const ROOT = 0;
const IN_PROGRESS = 7;

koffi.struct('ncclUniqueId', { internal: koffi.array('uint8_t', UNIQUE_ID_BYTES) });

/** Unlike a local error, this one may be another rank's doing. */
export class NcclError extends Error {}

export interface Communicator {
  start(collective: Collective, send: Pointer, receive: Pointer, count: number): void;
  throwIfFailed(): void;
  /** Off the main thread, since it mostly waits. */
  close(): Promise<void>;
}

export type Nccl = ReturnType<typeof openNccl>;

export function openNccl(path: string) {
  const library = loadLibrary(
    path,
    "Install NCCL, or set nccl.library in the agent's config to the libnccl.so.2 that your jobs use.",
  );
  const errorString = library.func('const char* ncclGetErrorString(int)');
  const toError = (name: string, status: number) => new NcclError(`${name}: ${errorString(status)}`);
  const bind = statusCalls(library, toError);

  const buffers = 'uint64_t, uint64_t, size_t, int';
  const onStream = 'uint64_t, uint64_t';
  const allReduce = bind('ncclAllReduce', `${buffers}, int, ${onStream}`);
  const allGather = bind('ncclAllGather', `${buffers}, ${onStream}`);
  const reduceScatter = bind('ncclReduceScatter', `${buffers}, int, ${onStream}`);
  const broadcast = bind('ncclBroadcast', `${buffers}, int, ${onStream}`);
  const reduce = bind('ncclReduce', `${buffers}, int, int, ${onStream}`);
  const sendTo = bind('ncclSend', `uint64_t, size_t, int, int, ${onStream}`);
  const receiveFrom = bind('ncclRecv', `uint64_t, size_t, int, int, ${onStream}`);
  const groupStart = bind('ncclGroupStart', '');
  const groupEnd = bind('ncclGroupEnd', '');
  const getUniqueId = bind('ncclGetUniqueId', 'void*');
  const initRank = bind('ncclCommInitRank', 'void*, int, ncclUniqueId, int');
  const getAsyncError = bind('ncclCommGetAsyncError', 'uint64_t, void*');
  const abort = library.func('int ncclCommAbort(uint64_t)');

  function connect(uniqueId: Buffer, rank: number, ranks: number, stream: Pointer): Communicator {
    const comm = output((into) => initRank(into, ranks, { internal: uniqueId }, rank));
    const starters: Record<Collective, (send: Pointer, receive: Pointer, count: number) => void> = {
      all_reduce: (send, receive, count) => allReduce(send, receive, count, FLOAT32, SUM, comm, stream),
      all_gather: (send, receive, count) => allGather(send, receive, count, FLOAT32, comm, stream),
      reduce_scatter: (send, receive, count) => reduceScatter(send, receive, count, FLOAT32, SUM, comm, stream),
      broadcast: (send, receive, count) => broadcast(send, receive, count, FLOAT32, ROOT, comm, stream),
      reduce: (send, receive, count) => reduce(send, receive, count, FLOAT32, SUM, ROOT, comm, stream),
      alltoall(send, receive, count) {
        groupStart();
        for (let peer = 0; peer < ranks; peer++) {
          const offset = BigInt(peer * count * ELEMENT_BYTES);
          sendTo(send + offset, count, FLOAT32, peer, comm, stream);
          receiveFrom(receive + offset, count, FLOAT32, peer, comm, stream);
        }
        groupEnd();
      },
      sendrecv(send, receive, count) {
        groupStart();
        sendTo(send, count, FLOAT32, (rank + 1) % ranks, comm, stream);
        receiveFrom(receive, count, FLOAT32, (rank + ranks - 1) % ranks, comm, stream);
        groupEnd();
      },
    };
    const status = new Int32Array(1);
    return {
      start: (collective, send, receive, count) => starters[collective](send, receive, count),
      throwIfFailed() {
        getAsyncError(comm, status);
        if (status[0] && status[0] !== IN_PROGRESS) throw toError('during a collective', status[0]);
      },
      // Abort, since ncclCommDestroy waits for ranks that may be gone.
      close: () => new Promise((resolve) => abort.async(comm, () => resolve())),
    };
  }

  return {
    connect,
    version: (): string => ncclVersionOf(Number(output(bind('ncclGetVersion', 'void*')))),
    /** This process must outlive the set-up of the communicator. */
    uniqueId(): Buffer {
      const id = Buffer.alloc(UNIQUE_ID_BYTES);
      getUniqueId(id);
      return id;
    },
  };
}
