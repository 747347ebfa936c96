import { execFile } from 'node:child_process';
import { z } from 'zod';
import { codeOf, EnvironmentError } from '../shared/errors.ts';
import { oneLine } from '../shared/text.ts';
import { MiB } from '../shared/units.ts';

const DEADLINE_MS = 120_000;

/** The user's own, with their context and rights. */
export const kubectl = (args: string[], input = ''): Promise<string> =>
  new Promise((resolve, reject) => {
    const child = execFile('kubectl', args, { timeout: DEADLINE_MS, maxBuffer: 256 * MiB }, (error, stdout, stderr) => {
      const cause = codeOf(error) === 'ENOENT' ? 'it was not found' : oneLine(stderr) || 'it gave no answer';
      if (error) reject(new EnvironmentError(`kubectl: ${cause}`));
      else resolve(stdout);
    });
    child.stdin?.on('error', () => {}).end(input);
  });

const podSchema = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({ nodeName: z.string().optional() }),
  status: z.object({
    phase: z.string(),
    startTime: z.string().optional(),
    conditions: z.array(z.object({ message: z.string().optional() })).default([]),
    containerStatuses: z
      .array(
        z.object({
          state: z.object({
            waiting: z.object({ reason: z.string().optional(), message: z.string().optional() }).optional(),
            terminated: z.object({ finishedAt: z.string().nullish() }).optional(),
          }),
        }),
      )
      .default([]),
  }),
});
export type ListedPod = z.infer<typeof podSchema>;

export const podsWith = async (selector: string, options: string[]): Promise<ListedPod[]> =>
  z
    .object({ items: z.array(podSchema) })
    .parse(JSON.parse(await kubectl([...options, 'get', 'pods', `--selector=${selector}`, '--output=json']))).items;
