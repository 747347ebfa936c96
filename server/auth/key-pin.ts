import { createHash, X509Certificate } from 'node:crypto';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { messageOf } from '../../shared/errors.ts';
import type { Store } from '../store/store.ts';

/** The check of an agent's certificate. Only a name's present key passes, so removing a node revokes its certificate. */
export function pinnedAgentKeys(store: Pick<Store, 'agents'>) {
  return {
    checkServerIdentity(host: string, certificate: PeerCertificate): Error | undefined {
      try {
        const spki = new X509Certificate(certificate.raw).publicKey.export({ type: 'spki', format: 'der' });
        const isPresentKey =
          store.agents.get(String(certificate.subject.CN))?.keyHash === createHash('sha256').update(spki).digest('hex');
        return checkServerIdentity(host, certificate) ?? (isPresentKey ? undefined : new Error('its key was revoked'));
      } catch (error) {
        // Throwing would end the process, as when a handshake outlasts the store at shutdown.
        return new Error(messageOf(error));
      }
    },
  };
}
