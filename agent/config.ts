import { z } from 'zod';

const variables = z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.union([z.string(), z.number()]).transform(String));

/** The node's own settings. Programs, libraries and files are named only here, never by the server. */
export const agentConfigSchema = z.strictObject({
  nccl: z
    .strictObject({
      library: z.string().min(1).default('libnccl.so.2'),
      env: variables.default({}),
    })
    .prefault({}),
  /** A healthy nvidia-smi can take 30 s without persistence mode. */
  commandDeadlineSeconds: z.number().positive().max(100).default(40),
  test: z
    .strictObject({
      /** Several agents on one machine pose as separate hosts on one GPU. */
      sharedGpu: z.boolean().default(false),
      /** Spoils one value that this node sends to other nodes. */
      corruptBuffer: z.boolean().default(false),
    })
    .prefault({}),
});

export type AgentConfig = z.output<typeof agentConfigSchema>;

export const defaultAgentConfig = (): AgentConfig => agentConfigSchema.parse({});
