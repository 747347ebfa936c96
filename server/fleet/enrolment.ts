import type { Address } from '../../shared/address.ts';
import { agentTlsName } from '../../shared/enrolment.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import type { Authority } from '../auth/authority.ts';
import { Refusal } from '../refusal.ts';
import type { Store } from '../store/store.ts';
import type { Fleet } from './fleet.ts';
import type { Dialler } from './remote-agent.ts';

export interface EnrolmentOptions {
  store: Store;
  authority: Authority;
  fleet: Fleet;
  dial: Dialler;
  log: Log;
}

/** What lets a new key in. One that proves which node is asking may replace that node's key. */
interface Pass {
  createdAtMs: number;
  provesName?: boolean;
}

export type Enrolment = ReturnType<typeof createEnrolment>;

/** Binds each name to the key that first joined under it. */
export function createEnrolment({ store, authority, fleet, dial, log }: EnrolmentOptions) {
  // Names that differ only in case would get certificates for the same TLS name.
  const byTlsName = new Map(store.agents.all().map(({ name }) => [agentTlsName(name), name]));

  function admit(name: string, keyHash: string, token: Pass): void {
    // The token that it first joined with may still be on its disk.
    if (token.createdAtMs <= (store.agents.revokedAtMs(keyHash) ?? -Infinity)) {
      throw new Refusal(
        403,
        `${name} was removed from the fleet; to join again, it needs a join token made since then`,
      );
    }
    const holder = byTlsName.get(agentTlsName(name)) ?? name;
    if (fleet.has(holder) && !(token.provesName && holder === name)) {
      throw new Refusal(
        409,
        `${holder} has already joined with another key; if it was reimaged, an administrator must first run \`gpugate remove ${holder}\``,
      );
    }
    if (holder !== name) store.agents.remove(holder);
    store.agents.put({ name, keyHash, host: null, port: null });
    byTlsName.set(agentTlsName(name), name);
  }

  return {
    caPem: authority.caPem,

    /** A known key renews its certificate. Any other must first get past `requireJoinToken`. */
    async certify(name: string, csrPem: string, requireJoinToken: () => Promise<Pass>): Promise<string> {
      const { keyHash, issueFor } = await authority.readSigningRequest(csrPem);
      if (store.agents.get(name)?.keyHash !== keyHash) admit(name, keyHash, await requireJoinToken());
      return issueFor(name);
    },

    /** An address is believed only once the agent's certificate has answered there. */
    async announce(name: string, csrPem: string, address: Address): Promise<void> {
      const { keyHash } = await authority.readSigningRequest(csrPem);
      const assertJoined = () => {
        if (store.agents.get(name)?.keyHash !== keyHash) throw new Refusal(401, `${name} has not joined with this key`);
      };
      assertJoined();
      const agent = dial(name, address);
      try {
        const { simulated } = await agent.describe().catch((error: unknown) => {
          throw new Refusal(502, `the server ${messageOf(error)}; check --listen, --advertise and the firewall`);
        });
        if (simulated !== store.simulated) throw new Refusal(409, 'simulated and real nodes cannot share a server');
        assertJoined();
        store.agents.put({ name, keyHash, ...address });
      } catch (error) {
        agent.close();
        throw error;
      }
      fleet.setAgent(name, agent);
      log.info({ node: name, ...address }, 'agent reached');
    },

    /** Revokes the key, and frees the name. What is known of the node stays, so a failure survives rejoining. */
    forget(name: string, atMs: number): void {
      store.agents.revoke(name, atMs);
      fleet.setAgent(name, null);
      log.info({ node: name }, 'agent removed');
    },
  };
}
