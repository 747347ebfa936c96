// Preloaded by Node on a host whose nvidia-smi shows the one GPU twice. It changes the GPU workers, and not the agent.
import { Transform } from 'node:stream';

if (process.argv[1].endsWith('gpu-worker.js')) {
  // NCCL refuses two ranks on one GPU of one host.
  process.env.NCCL_HOSTID += `-${process.pid}`;

  // The worker that is asked to open the second GPU opens the real one.
  const { SECOND_GPU_ADDRESS, REAL_GPU_ADDRESS } = process.env;
  const transform = (requests, _encoding, done) =>
    done(null, String(requests).replaceAll(SECOND_GPU_ADDRESS, REAL_GPU_ADDRESS));
  Object.defineProperty(process, 'stdin', { value: process.stdin.pipe(new Transform({ transform })) });
}
