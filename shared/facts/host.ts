import { z } from 'zod';

const text = z.string().nullable();
const number = z.number().nullable();
const flag = z.boolean().nullable();

export const hostSchema = z.object({
  /** Where the server reaches the agent. */
  address: text,
  os: text,
  kernel: text,
  bios: text,
  /** Of the chassis. */
  serial: text.default(null),
  virtual: flag,
  uptimeSeconds: number,
  memoryGiB: number,
  clockSynced: flag,
  cpu: z.object({
    model: text,
    count: number,
    governors: z.array(z.string()),
    /** The lowest ceiling that any core is held to, and the most that the same core could do. */
    limitMHz: number,
    maxMHz: number,
    /** How long the deepest idle state that is enabled takes to wake from. */
    wakeLatencyUs: number,
    hybrid: z.boolean(),
  }),
  gpuDirect: z.object({ peermemLoaded: flag, openDriver: flag }),
});

const memlockSchema = z.object({ bytes: z.union([z.number(), z.literal('unlimited')]).nullable() });

export const processesSchema = z.object({
  /** Running systemd services, without ".service". Null without systemd. */
  services: z.array(z.string()).nullable(),
  /** The programs of running processes, which the kernel cuts to 15 characters. */
  programs: z.array(z.string()),
  /** As in a container, which is shown only its own. */
  areOthersHidden: z.boolean().optional(),
  /** With CAP_IPC_LOCK the limit does not apply. */
  agentMemlock: memlockSchema.extend({ exempt: z.boolean() }),
  slurmdMemlock: memlockSchema.extend({ propagatesFromSubmitter: flag }).nullable(),
  /** Who each process on a GPU belongs to. Null for one that is no job's. */
  gpuUsers: z.array(
    z.object({ pid: z.int(), owner: z.enum(['slurm', 'container', 'service', 'gpugate', 'unknown']).nullable() }),
  ),
});

export const mountsSchema = z.object({
  mounts: z.array(
    z.object({ path: z.string(), type: z.string(), readOnly: z.boolean(), freeGiB: number, hung: z.boolean() }),
  ),
});

export type HostFacts = z.infer<typeof hostSchema>;
export type Processes = z.infer<typeof processesSchema>;
