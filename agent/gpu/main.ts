// The GPU worker: one process per GPU, started by the agent, which holds every deadline and kills it when need be.
import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { messageOf, required } from '../../shared/errors.ts';
import { oneLine } from '../../shared/text.ts';
import { createCollectiveBench } from './collective-bench.ts';
import { openCuda } from './cuda.ts';
import { bindToCpus, dieWithAgent } from './linux.ts';
import { NcclError, openNccl } from './nccl.ts';
import {
  type OpenRequest,
  type WorkerMessage,
  type WorkerRequest,
  workerLine,
  workerRequestSchema,
} from './protocol.ts';

function open({ pciAddress, uuid, ncclLibrary, cpuList }: OpenRequest) {
  if (cpuList) bindToCpus(cpuList);
  const nccl = openNccl(ncclLibrary);
  const cuda = openCuda(pciAddress, uuid);
  return { nccl, runCollectives: createCollectiveBench(cuda, nccl) };
}

let gpu: ReturnType<typeof open> | undefined;
const send = (message: WorkerMessage) => writeSync(1, workerLine(message));

async function handle(request: WorkerRequest): Promise<string> {
  if (request.type === 'nccl-version') return openNccl(request.ncclLibrary).version();
  if (request.type === 'open') gpu = open(request);
  const { nccl, runCollectives } = required(gpu, 'the open request');
  if (request.type === 'collectives') await runCollectives(request, send);
  return request.type === 'unique-id' ? nccl.uniqueId().toString('base64') : '';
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
