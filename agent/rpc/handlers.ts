import type { Writable } from 'node:stream';
import type { handleUnaryCall, StatusObject } from '@grpc/grpc-js';
import type { Agent, Heartbeat } from '../../shared/agent-api.ts';
import { AGENT_ERROR_CODES, AgentError } from '../../shared/agent-api.ts';
import { messageOf } from '../../shared/errors.ts';
import type { AgentServiceServer, FollowRequest } from '../../shared/gen/gpugate/v1/agent.ts';
import type { DoctorServiceServer } from '../../shared/gen/gpugate/v1/doctor.ts';
import type { Log } from '../../shared/log.ts';
import { RELEASE } from '../../shared/protocol.ts';
import type { NodeOptions } from '../config.ts';
import { openPort, tryPort } from '../host/ports.ts';
import { tryHooks } from '../slurm.ts';

const PORT_LIFETIME_MS = 30_000;
const CONNECT_DEADLINE_MS = 4000;

/** Turns what a call returns or throws into its gRPC reply. */
function createReplies(log: Log) {
  function statusOf(error: unknown): Partial<StatusObject> {
    if (!(error instanceof AgentError)) log.error({ err: error }, 'a call failed');
    return {
      code: AGENT_ERROR_CODES[error instanceof AgentError ? error.reason : 'internal'],
      details: messageOf(error),
    };
  }

  const unary =
    <In, Out>(work: (request: In) => Promise<Out>): handleUnaryCall<In, Out> =>
    (call, reply) =>
      work(call.request).then(
        (response) => reply(null, response),
        (error: unknown) => reply(statusOf(error)),
      );

  return { statusOf, unary };
}

export function createHandlers(agent: Agent, log: Log): AgentServiceServer {
  const { statusOf, unary } = createReplies(log);
  const empty = <In>(work: (request: In) => Promise<void>) => unary((request: In) => work(request).then(() => ({})));

  function watch(call: Writable, send: (heartbeat: Heartbeat) => void): void {
    const ended = new AbortController();
    call.once('cancelled', () => ended.abort());
    // A frozen server reads nothing, and needs only the news when it wakes.
    agent.watch((heartbeat) => (call.writableNeedDrain && !heartbeat.bootLog) || send(heartbeat), ended.signal);
  }

  return {
    describe: unary(agent.describe),
    probe: unary(agent.probe),
    acquireLease: empty(agent.acquireLease),
    renewLease: empty(agent.renewLease),
    releaseLease: empty(agent.releaseLease),
    preparePeer: unary(agent.preparePeer),
    cancelPeer: empty(agent.cancelPeer),
    setGate: empty(agent.setGate),
    markRepair: empty(agent.markRepair),
    drain: unary(agent.drain),
    undrain: empty(agent.undrain),
    watch: (call) => watch(call, (heartbeat) => call.write(heartbeat)),
    follow(call) {
      let last: { serial: number; heartbeat?: Heartbeat } = { serial: 0 };
      call.on(
        'data',
        ({ serial, answer }: FollowRequest) => serial === last.serial && last.heartbeat?.confirm?.(answer),
      );
      watch(call, (heartbeat) => {
        last = { serial: last.serial + 1, heartbeat };
        call.write({ heartbeat, serial: last.serial });
      });
    },
    async runPeer(call) {
      // A server that has gone away will never read the result.
      const cancel = () => agent.cancelPeer(call.request).catch(() => {});
      call.once('cancelled', cancel);
      try {
        const fact = await agent.runPeer(call.request, (progress) =>
          call.write({ event: { $case: 'progress', progress } }),
        );
        call.write({ event: { $case: 'fact', fact } });
        call.end();
      } catch (error) {
        call.emit('error', statusOf(error));
      } finally {
        call.off('cancelled', cancel);
      }
    },
  };
}

export function createDoctorHandlers(node: Pick<NodeOptions, 'name' | 'host'>, log: Log): DoctorServiceServer {
  const { unary } = createReplies(log);
  return {
    greet: unary(async () => ({ nowMs: node.host.clock.nowMs(), ...RELEASE })),
    openPort: unary(async () => ({ port: await openPort(PORT_LIFETIME_MS) })),
    tryPort: unary(async (address) => ({ failure: (await tryPort(address, CONNECT_DEADLINE_MS)) ?? '' })),
    tryHooks: unary(() => tryHooks(node)),
  };
}
