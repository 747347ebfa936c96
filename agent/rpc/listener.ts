import { createServer } from 'node:net';
import { Server, ServerCredentials, ServerInterceptingCall, type ServerInterceptor, status } from '@grpc/grpc-js';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation } from 'grpc-health-check';
import { type Address, formatAddress, listenError } from '../../shared/address.ts';
import { type Agent, MAX_MESSAGE_BYTES } from '../../shared/agent-api.ts';
import { SERVER_ROLE } from '../../shared/enrolment.ts';
import { AgentServiceService } from '../../shared/gen/gpugate/v1/agent.ts';
import { DoctorServiceService } from '../../shared/gen/gpugate/v1/doctor.ts';
import type { Log } from '../../shared/log.ts';
import type { NodeOptions } from '../config.ts';
import type { Identity } from '../enrolment.ts';
import { createDoctorHandlers, createHandlers } from './handlers.ts';
import { loadReflectedProtos } from './reflection.ts';

/** It never changes, so agents in one process share it. */
const reflection = new ReflectionService(loadReflectedProtos());

/** A certificate from the right CA is not enough: every agent has one. */
const onlyTheServer: ServerInterceptor = (_method, call) =>
  new ServerInterceptingCall(call, {
    start(next) {
      if (call.getAuthContext().sslPeerCertificate?.subject.OU === SERVER_ROLE) next();
      else call.sendStatus({ code: status.PERMISSION_DENIED, details: 'only the gpugate server may call an agent' });
    },
  });

/** Fails with a plain cause, and before the agent has joined; gRPC's own error would be neither. */
export function assertCanListen(address: Address): Promise<void> {
  return new Promise((resolve, reject) => {
    const probe = createServer().on('error', (error) => reject(listenError(address, error)));
    probe.listen(address, () => probe.close(() => resolve()));
  });
}

export function createListener(agent: Agent, address: Address, log: Log, node: Pick<NodeOptions, 'name' | 'host'>) {
  let openCalls = 0;
  let calledAtMs = node.host.clock.monotonicMs();
  const counting: ServerInterceptor = (_method, call) =>
    new ServerInterceptingCall(call, {
      start(next) {
        openCalls++;
        next({
          // gRPC calls this however a call ends.
          onCancel() {
            openCalls--;
            calledAtMs = node.host.clock.monotonicMs();
          },
        });
      },
    });
  const server = new Server({
    interceptors: [onlyTheServer, counting],
    'grpc.max_send_message_length': MAX_MESSAGE_BYTES,
    // Or a stream to a server whose machine has gone would seem open for a quarter of an hour.
    'grpc.keepalive_time_ms': 60_000,
    'grpc.keepalive_timeout_ms': 120_000,
  });
  server.addService(AgentServiceService, createHandlers(agent, log));
  server.addService(DoctorServiceService, createDoctorHandlers(node, log));
  new HealthImplementation({ '': 'SERVING', 'gpugate.v1.AgentService': 'SERVING' }).addToServer(server);
  reflection.addToServer(server);
  let bound: Address | null = null;

  return {
    /** Starts listening, or changes to a renewed certificate while calls in progress finish. Returns the port. */
    serve({ caPem, certificatePem, keyPem }: Identity): Promise<number> {
      const keys = [{ cert_chain: Buffer.from(certificatePem), private_key: Buffer.from(keyPem) }];
      const credentials = ServerCredentials.createSsl(Buffer.from(caPem), keys, true);
      if (bound) server.unbind(formatAddress(bound));
      return new Promise((resolve, reject) => {
        server.bindAsync(formatAddress(bound ?? address), credentials, (error, port) => {
          if (error) return reject(listenError(address, error));
          bound = { ...address, port };
          resolve(port);
        });
      });
    },
    /** How long the server has had no call open. One that knows where the agent is always has one. */
    uncalledMs: (): number => (openCalls > 0 ? 0 : node.host.clock.monotonicMs() - calledAtMs),
    close: (): void => server.forceShutdown(),
  };
}
