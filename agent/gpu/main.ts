// The GPU worker: one process per GPU, started by the agent, which holds every deadline and kills it when need be.

import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { messageOf, required } from '../../shared/errors.ts';
import type { GpuResult } from '../../shared/facts/gpu-tests.ts';
import { oneLine } from '../../shared/text.ts';
import { createCollectiveBench } from './collective-bench.ts';
import { testCopies } from './copy-test.ts';
import { firstCublas, openCublas } from './cublas.ts';
import { openCuda } from './cuda.ts';
import { bindToCpus, dieWithAgent } from './linux.ts';
import type { MatrixLoad, Multiply } from './matrix-test.ts';
import { startMatrixLoad, testMatrix } from './matrix-test.ts';
import { testMemory } from './memory-test.ts';
import { NcclError, openNccl } from './nccl.ts';
import type { CollectivesRequest, GpuTestRequest } from './protocol.ts';
import {
  type OpenRequest,
  type WorkerMessage,
  type WorkerRequest,
  workerLine,
  workerRequestSchema,
} from './protocol.ts';
import type { Rig } from './rig.ts';
import { createRig } from './rig.ts';

const send = (message: WorkerMessage) => writeSync(1, workerLine(message));
const saltOf = (round: number) => Math.imul(round + 1, 0x2545f491) >>> 0;

function open({ pciAddress, uuid, ncclLibrary, cublasLibraries, cpuList }: OpenRequest) {
  if (cpuList) bindToCpus(cpuList);
  const nccl = ncclLibrary === null ? null : openNccl(ncclLibrary);
  const cuda = openCuda(pciAddress, uuid);
  const runCollectives = nccl && createCollectiveBench(cuda, nccl);

  // Opened at their first use, so that collectives need neither NVML nor cuBLAS.
  let rig: Rig | undefined;
  let multiply: Multiply | undefined;
  function useRig(): Rig {
    rig ??= createRig(cuda, pciAddress, () => send({ type: 'beat' }));
    return rig;
  }
  function matrixLoad(round: number, spoil: boolean): MatrixLoad {
    multiply ??= openCublas(cublasLibraries, useRig().cuda.stream);
    return startMatrixLoad(useRig(), multiply, saltOf(round), spoil);
  }

  return {
    uniqueId: () => required(nccl, 'NCCL').uniqueId().toString('base64'),
    async collectives(request: CollectivesRequest): Promise<string> {
      const load = request.loadSeconds > 0 ? matrixLoad(request.round, false) : undefined;
      await required(runCollectives, 'NCCL')(request, send, load);
      // The rate is taken alone, on the hot GPU: beside a collective it would depend on the other nodes.
      return load ? JSON.stringify(testMatrix(load, Math.min(3, request.loadSeconds / 5))) : '';
    },
    test({ test, round, seconds, memoryShare, nextGpu, spoil }: GpuTestRequest): GpuResult {
      if (test === 'copies') return testCopies(useRig(), saltOf(round), nextGpu);
      return test === 'memory'
        ? testMemory(useRig(), saltOf(round), memoryShare, spoil)
        : testMatrix(matrixLoad(round, spoil), seconds);
    },
  };
}

let gpu: ReturnType<typeof open> | undefined;

async function handle(request: WorkerRequest): Promise<string> {
  if (request.type === 'nccl-version') return openNccl(request.ncclLibrary).version();
  if (request.type === 'find-cublas') return firstCublas(request.cublasLibraries, (_library, path) => path);
  if (request.type === 'open') gpu = open(request);
  const opened = required(gpu, 'the open request');
  if (request.type === 'collectives') return opened.collectives(request);
  if (request.type === 'gpu-test') return JSON.stringify(opened.test(request));
  return request.type === 'unique-id' ? opened.uniqueId() : '';
}

dieWithAgent(Number(process.argv[2]));
for await (const line of createInterface({ input: process.stdin })) {
  try {
    send({ type: 'end', ending: 'finished', text: await handle(workerRequestSchema.parse(JSON.parse(line))) });
  } catch (error) {
    send({
      type: 'end',
      ending: error instanceof NcclError ? 'nccl-error' : 'local-error',
      text: oneLine(messageOf(error), 600),
    });
  }
}
// The libraries' exit handlers can hang on a live communicator.
process.kill(process.pid, 'SIGKILL');
