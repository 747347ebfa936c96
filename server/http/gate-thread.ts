import type { MessagePort } from 'node:worker_threads';
import type { Address } from '../../shared/address.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';

// What the main thread and the gate's thread agree on.

export const STATUS_HEADER = 'gpugate-status';
/** On a request that is passed on: the secret, and the client's address. */
export const CLIENT_HEADER = 'gpugate-client';

export interface GateAnswer {
  text: string;
  status: string;
}

export interface GateNews {
  changed: [node: string, answer: GateAnswer][];
  /** For a node that has not joined. */
  unknown: GateAnswer;
  /** The hashes of the tokens that may read now. */
  readers: Set<string>;
}

export interface GateThreadData {
  address: Address;
  tls: KeyAndCertificate | null;
  /** Where the main thread listens. Any local user can reach it, so it serves only those who know the secret. */
  socketPath: string;
  secret: string;
  /** Carries GateNews. */
  port: MessagePort;
}
