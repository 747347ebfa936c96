import { z } from 'zod';
import { ROLES } from '../../shared/enrolment.ts';
import { InputError } from '../../shared/errors.ts';
import { tokenHashOf, tokenListSchema, tokenSchema } from '../../shared/tokens.ts';
import { parseChoice, parseDurationSeconds } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printJson, printLines, table } from '../output/text.ts';

export async function createToken(flags: { role: string; lifetime?: string; name?: string }): Promise<ExitCode> {
  const role = parseChoice('--role', z.enum(ROLES), flags.role);
  const lifetimeSeconds = flags.lifetime === undefined ? undefined : parseDurationSeconds('--lifetime', flags.lifetime);
  const request = { role, lifetimeSeconds, name: flags.name };
  const { token } = await clientFromEnvironment().call('POST', '/v1/tokens', z.object({ token: z.string() }), request);
  printLines([token]);
  return EXIT.ok;
}

export async function listTokens(flags: { json?: boolean }): Promise<ExitCode> {
  const { tokens } = await clientFromEnvironment().call('GET', '/v1/tokens', tokenListSchema);
  const minute = (iso: string | null) => (iso ? `${iso.slice(0, 16)}Z` : 'never');
  const rows = tokens.map(({ id, role, state, createdAt, expiresAt, name }) => [
    id,
    role,
    state,
    minute(createdAt),
    minute(expiresAt),
    name ?? '',
  ]);
  if (flags.json) printJson({ tokens });
  else printLines(table([['ID', 'ROLE', 'STATE', 'CREATED', 'EXPIRES', 'NAME'], ...rows]));
  return EXIT.ok;
}

export async function revokeToken(idOrToken: string): Promise<ExitCode> {
  // Whoever finds a leaked token has the token, and not its id.
  const id = idOrToken.startsWith('gg_') ? tokenHashOf(idOrToken.trim()).slice(0, 8) : idOrToken.trim().toLowerCase();
  if (!/^[0-9a-f]{8}$/.test(id)) throw new InputError('give the token, or its id from `gpugate token list`');
  const { role } = await clientFromEnvironment().call('DELETE', `/v1/tokens/${id}`, tokenSchema);
  printLines([`Revoked the ${role} token ${id}.`]);
  return EXIT.ok;
}
