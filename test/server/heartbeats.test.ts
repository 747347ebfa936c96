import { credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createHandlers } from '../../agent/rpc/handlers.ts';
import { streamHeartbeats } from '../../server/fleet/heartbeats.ts';
import { AgentServiceClient, AgentServiceService } from '../../shared/gen/gpugate/v1/agent.ts';
import { EVENTUALLY } from '../support/clock.ts';
import { silent } from '../support/fleet.ts';

/** Two heartbeats, over real gRPC, from an agent with these methods. */
async function twoHeartbeatsOver(service) {
  const [heard, confirmed] = [[], []];
  function watch(send) {
    for (const bootId of ['first', 'second'])
      send({ bootId, digests: {}, busy: false, confirm: (answer) => confirmed.push(`${bootId} ${answer}`) });
  }
  const server = new Server();
  server.addService(service, createHandlers({ watch }, silent));
  const port = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
  );
  const client = new AgentServiceClient(`127.0.0.1:${port}`, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
  });
  onTestFinished(() => void [client.close(), server.forceShutdown()]);
  const stop = new AbortController();
  const ended = new Promise((done) => streamHeartbeats(client, (each) => heard.push(each), stop.signal, done));
  await vi.waitUntil(() => heard.length === 2, EVENTUALLY);
  return { heard, confirmed, ended, stop, server };
}

test('only the reply to the latest heartbeat counts', async () => {
  const { heard, confirmed, ended, stop } = await twoHeartbeatsOver(AgentServiceService);
  heard[0].confirm('allow');
  heard[1].confirm('deny x');
  await vi.waitUntil(() => confirmed.length > 0, EVENTUALLY);
  expect(confirmed).toEqual(['second deny x']);
  stop.abort();
  expect(await ended).toBeNull();
});

test('an agent that takes no confirmations is still watched, and its loss is noticed', async () => {
  const { follow: _, ...older } = AgentServiceService;
  const { heard, ended, server } = await twoHeartbeatsOver(older);
  expect(heard.map(({ bootId, confirm }) => confirm ?? bootId)).toEqual(['first', 'second']);
  server.forceShutdown();
  expect(await ended).toBeInstanceOf(Error);
});
