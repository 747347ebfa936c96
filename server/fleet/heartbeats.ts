import { type ClientReadableStream, type ServiceError, status } from '@grpc/grpc-js';
import type { Heartbeat } from '../../shared/agent-api.ts';
import type { AgentServiceClient, FollowResponse } from '../../shared/gen/gpugate/v1/agent.ts';

/** Confirmations go back on the heartbeats' own stream, so that each costs one small write and no call. */
export function streamHeartbeats(
  client: AgentServiceClient,
  onHeartbeat: (heartbeat: Heartbeat) => void,
  signal: AbortSignal,
  done: (error: ServiceError | null) => void,
): void {
  function read<T>(stream: ClientReadableStream<T>, onData: (data: T) => void, onEnd: typeof done): void {
    const cancel = () => stream.cancel();
    let failure: ServiceError | null = null;
    signal.addEventListener('abort', cancel);
    stream.on('data', onData);
    stream.on('error', (error: ServiceError) => {
      failure = error;
    });
    stream.on('status', () => {
      signal.removeEventListener('abort', cancel);
      onEnd(signal.aborted ? null : failure);
    });
  }

  if (signal.aborted) return void done(null);
  const stream = client.follow();
  read(
    stream,
    ({ serial, heartbeat }: FollowResponse) => {
      const confirm = (answer: string) => stream.writableNeedDrain || stream.write({ serial, answer });
      if (heartbeat) onHeartbeat({ ...heartbeat, confirm });
    },
    (error) => {
      if (error?.code !== status.UNIMPLEMENTED) return done(error);
      try {
        read(client.watch({}), onHeartbeat, done);
      } catch {
        // The channel was closed meanwhile.
        done(error);
      }
    },
  );
}
