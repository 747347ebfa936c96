import type { Address } from '../../shared/address.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import { Refusal } from '../refusal.ts';
import type { AgentRow } from '../store/access.ts';
import type { Store } from '../store/store.ts';
import type { Authority } from './authority.ts';
import type { Fleet } from './fleet.ts';
import type { Dialler } from './remote-agent.ts';

export interface EnrolmentOptions {
  store: Store;
  authority: Authority;
  fleet: Fleet;
  dial: Dialler;
  log: Log;
}

export type Enrolment = ReturnType<typeof createEnrolment>;

/** Binds each name to the key that first joined under it. */
export function createEnrolment({ store, authority, fleet, dial, log }: EnrolmentOptions) {
  const rows = new Map(store.agents.all().map((row) => [row.name, row]));

  function save(row: AgentRow): void {
    store.agents.put(row);
    rows.set(row.name, row);
  }

  return {
    caPem: authority.caPem,

    /** A known key renews its certificate. Any other must first get past `requireJoinToken`. */
    async certify(name: string, csrPem: string, requireJoinToken: () => void): Promise<string> {
      const { keyHash, issueFor } = await authority.readSigningRequest(csrPem);
      if (rows.get(name)?.keyHash !== keyHash) {
        requireJoinToken();
        if (fleet.has(name)) {
          throw new Refusal(
            409,
            `${name} has already joined with another key; if it was reimaged, an administrator must first DELETE /v1/nodes/${name}`,
          );
        }
        save({ name, keyHash, host: null, port: null });
      }
      return issueFor(name);
    },

    /** An address is believed only once the agent's certificate has answered there. */
    async announce(name: string, csrPem: string, address: Address): Promise<void> {
      const { keyHash } = await authority.readSigningRequest(csrPem);
      const assertJoined = () => {
        if (rows.get(name)?.keyHash !== keyHash) throw new Refusal(401, `${name} has not joined with this key`);
      };
      assertJoined();
      const agent = dial(name, address);
      try {
        const { simulated } = await agent.describe().catch((error: unknown) => {
          throw new Refusal(502, `the server ${messageOf(error)}; check --listen, --advertise and the firewall`);
        });
        if (simulated !== store.simulated) throw new Refusal(409, 'simulated and real nodes cannot share a server');
        assertJoined();
        save({ name, keyHash, ...address });
      } catch (error) {
        agent.close();
        throw error;
      }
      fleet.setAgent(name, agent);
      log.info({ node: name, ...address }, 'agent reached');
    },

    /** Frees the name. What is known of the node stays, so a failure survives rejoining. */
    forget(name: string): void {
      store.agents.remove(name);
      rows.delete(name);
      fleet.setAgent(name, null);
      log.info({ node: name }, 'agent removed');
    },
  };
}
