import type { Agent } from '../../shared/agent-api.ts';
import type { AgentServiceServer } from '../../shared/gen/gpugate/v1/agent.ts';
import type { Log } from '../../shared/log.ts';
import { createReplies } from './replies.ts';

export function createHandlers(agent: Agent, log: Log): AgentServiceServer {
  const { statusOf, unary } = createReplies(log);
  const empty = <In>(work: (request: In) => Promise<void>) => unary((request: In) => work(request).then(() => ({})));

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
    watch(call) {
      const ended = new AbortController();
      call.once('cancelled', () => ended.abort());
      // A frozen server reads nothing, and needs only the news when it wakes.
      agent.watch((heartbeat) => (call.writableNeedDrain && !heartbeat.bootLog) || call.write(heartbeat), ended.signal);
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
