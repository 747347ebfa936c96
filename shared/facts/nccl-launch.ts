import { z } from 'zod';
import { ncclLogSchema } from './nccl.ts';
import { ncclTestsSchema } from './nccl-tests.ts';

/** nccl-tests as the group's first member launched it, once for each collective. The other members give none. */
export const ncclLaunchSchema = z.object({
  launches: z.array(
    z.object({
      commandLine: z.string(),
      exitCode: z.int(),
      /** The ranks were ended at their deadline. */
      timedOut: z.boolean(),
      /** The end of what the launcher printed to standard error. */
      complaint: z.string(),
      runs: ncclTestsSchema.shape.runs,
      /** NCCL's log, whole and by each host's short name. */
      log: ncclLogSchema,
      hostLogs: z.record(z.string(), ncclLogSchema),
      /** How many hosts ran a rank. */
      hosts: z.int(),
    }),
  ),
});

export type NcclLaunch = z.infer<typeof ncclLaunchSchema>['launches'][number];
