import { openAuthority } from '../../server/auth/authority.ts';
import { systemClock } from '../../shared/clock.ts';
import { openDataDir } from '../../shared/data-dir.ts';

/** A certificate from the server's own CA, since a server on loopback speaks HTTPS only when it is given one. */
export async function loopbackTlsOf(dataDir: string) {
  const authority = await openAuthority(openDataDir(dataDir), systemClock);
  return { ...(await authority.issueHttps(['127.0.0.1'])), caPem: authority.caPem };
}
