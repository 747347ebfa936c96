import type { DoctorServiceServer } from '../../shared/gen/gpugate/v1/doctor.ts';
import type { Log } from '../../shared/log.ts';
import { RELEASE } from '../../shared/protocol.ts';
import type { NodeOptions } from '../config.ts';
import { openPort, tryPort } from '../host/ports.ts';
import { tryHooks } from './hooks-trial.ts';
import { createReplies } from './replies.ts';

const PORT_LIFETIME_MS = 30_000;
const CONNECT_DEADLINE_MS = 4000;

export function createDoctorHandlers(node: Pick<NodeOptions, 'name' | 'host'>, log: Log): DoctorServiceServer {
  const { unary } = createReplies(log);
  return {
    greet: unary(async () => ({ nowMs: node.host.clock.nowMs(), ...RELEASE })),
    openPort: unary(async () => ({ port: await openPort(PORT_LIFETIME_MS) })),
    tryPort: unary(async (address) => ({ failure: (await tryPort(address, CONNECT_DEADLINE_MS)) ?? '' })),
    tryHooks: unary(() => tryHooks(node)),
  };
}
