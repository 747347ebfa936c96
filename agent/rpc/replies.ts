import type { handleUnaryCall, StatusObject } from '@grpc/grpc-js';
import { AGENT_ERROR_CODES, AgentError } from '../../shared/agent-api.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';

/** Turns what a call returns or throws into its gRPC reply. */
export function createReplies(log: Log) {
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
