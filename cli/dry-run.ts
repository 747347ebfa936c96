import { z } from 'zod';
import type { Client } from './client.ts';
import type { ExitCode } from './exit.ts';
import { EXIT } from './exit.ts';
import { printJson } from './output/text.ts';

export async function dryRun(client: Client, request: object, flags: { json?: boolean }): Promise<ExitCode> {
  const preview = await client.call('POST', '/v1/runs/preview', z.unknown(), request);
  printJson({ preview, flags });
  return EXIT.ok;
}
