import { z } from 'zod';

const problemSchema = z
  .object({
    node: z.string().nullable().describe('Null for the server, Slurm or the network'),
    code: z.string(),
    severity: z.enum(['fail', 'warn']).describe('fail: it would spoil a run, or leaves the node unguarded'),
    message: z.string().describe('The same for every node with the same trouble'),
    detail: z.string().optional(),
    remedy: z.string(),
  })
  .meta({ id: 'Ailment' });
export type DoctorProblem = z.infer<typeof problemSchema>;

export const diagnosisSchema = z.object({ ailments: z.array(problemSchema) });

/** As many as can be examined within a client's patience, even if none of them answers. */
export const MAX_EXAMINED = 128;
