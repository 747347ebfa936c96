import { type CallOptions, credentials, Metadata, type ServiceError, type VerifyOptions } from '@grpc/grpc-js';
import { MAX_MESSAGE_BYTES } from '../../shared/agent-api.ts';
import { agentTlsName } from '../../shared/enrolment.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';

export const credentialsOf = (caPem: string, { keyPem, certificatePem }: KeyAndCertificate, verify?: VerifyOptions) =>
  credentials.createSsl(Buffer.from(caPem), Buffer.from(keyPem), Buffer.from(certificatePem), verify);

/** Planning a round, and reading its answers when they come all at once, keep a run's thread busy for longer with each node. */
const BUSY_MS_A_NODE = 40;

/** What a run of this size adds to every deadline, so that the server's own delay is not taken for an agent's silence. */
export const slackMsFor = (nodeCount: number): number => nodeCount * BUSY_MS_A_NODE;

export const channelOptionsFor = (node: string, slackMs = 0) => ({
  'grpc.ssl_target_name_override': agentTlsName(node),
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  // Notices a frozen or cut-off agent in mid-benchmark.
  'grpc.keepalive_time_ms': 15_000,
  'grpc.keepalive_timeout_ms': 20_000 + slackMs,
  // So that a new client really dials, and does not inherit another's back-off.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
  'grpc.service_config_disable_resolution': 1,
});

export type Call<Client, T> = (
  client: Client,
  metadata: Metadata,
  options: CallOptions,
  done: (error: ServiceError | null, value: T) => void,
) => void;

export const ask = <Client, T>(client: Client, deadlineMs: number, call: Call<Client, T>): Promise<T> =>
  new Promise((resolve, reject) =>
    call(client, new Metadata(), { deadline: Date.now() + deadlineMs }, (error, value) =>
      error ? reject(error) : resolve(value),
    ),
  );

export const isServiceError = (error: unknown): error is ServiceError => error instanceof Error && 'details' in error;

/** Why a connection failed, without gRPC's wrapping. */
export const causeIn = (message: string): string =>
  /Last error: (?:Error: )?(.*?)(?:\. Resolution note|$)/.exec(message)?.[1] ?? message;
