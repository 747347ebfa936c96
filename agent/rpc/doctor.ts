import { type handleUnaryCall, status } from '@grpc/grpc-js';
import { messageOf } from '../../shared/errors.ts';
import type { DoctorServiceServer } from '../../shared/gen/gpugate/v1/doctor.ts';
import { RELEASE } from '../../shared/protocol.ts';
import type { NodeOptions } from '../agent.ts';
import { openPort, tryPort } from '../host/ports.ts';
import { tryHooks } from './hooks-trial.ts';

const PORT_LIFETIME_MS = 30_000;
const CONNECT_DEADLINE_MS = 4000;

const unary =
  <In, Out>(work: (request: In) => Promise<Out>): handleUnaryCall<In, Out> =>
  ({ request }, reply) =>
    work(request).then(
      (response) => reply(null, response),
      (error: unknown) => reply({ code: status.INTERNAL, details: messageOf(error) }),
    );

export const createDoctorHandlers = (node: Pick<NodeOptions, 'name' | 'host'>): DoctorServiceServer => ({
  greet: unary(async () => ({ nowMs: node.host.clock.nowMs(), ...RELEASE })),
  openPort: unary(async () => ({ port: await openPort(PORT_LIFETIME_MS) })),
  tryPort: unary(async (address) => ({ failure: (await tryPort(address, CONNECT_DEADLINE_MS)) ?? '' })),
  tryHooks: unary(() => tryHooks(node)),
});
