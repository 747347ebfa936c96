import { z } from 'zod';
import { ROLES } from '../../shared/enrolment.ts';
import { parseChoice, parseDurationSeconds } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printLines } from '../output/text.ts';

export async function createToken(flags: { role: string; lifetime?: string }): Promise<ExitCode> {
  const role = parseChoice('--role', z.enum(ROLES), flags.role);
  const lifetimeSeconds = flags.lifetime === undefined ? undefined : parseDurationSeconds('--lifetime', flags.lifetime);
  printLines([await clientFromEnvironment().createToken(role, lifetimeSeconds)]);
  return EXIT.ok;
}
