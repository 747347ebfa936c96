import { VERSION } from './version.ts';

/**
 * Rises with each release that changes what an agent and a server may ask of each other. Each side keeps working with
 * the one before it, so a fleet can be upgraded a part at a time.
 */
const PROTOCOL = 2;

export const RELEASE = { version: VERSION, protocol: PROTOCOL };

export interface Release {
  version?: string;
  /** The first release sent none. */
  protocol?: number;
}

/** Why the two cannot work together, or null if they can. */
export function mismatchBetween(agent: Release, server: Release): string | null {
  const ahead = (agent.protocol ?? 1) - (server.protocol ?? 1);
  if (Math.abs(ahead) <= 1) return null;
  const name = ({ version, protocol = 1 }: Release) => `${version ? `${version}, ` : ''}protocol ${protocol}`;
  const older = ahead > 0 ? 'server' : 'agent';
  return `the agent (${name(agent)}) and the server (${name(server)}) are more than one protocol apart: upgrade the ${older}`;
}
