import { z } from 'zod';
import { accessSchema } from '../shared/kubernetes.ts';

export const retentionSchema = z
  .strictObject({
    days: z.number().min(1).default(365),
    maxGiB: z.number().positive().default(50),
  })
  .prefault({});

const receiverSchema = z.strictObject({
  url: z.url({ protocol: /^https?$/, error: 'write a URL that starts with https:// or http://' }),
  format: z.enum(['json', 'slack', 'feishu', 'alertmanager']).default('json'),
  /** Signs each post, in the JSON format and in Feishu's. */
  secret: z.string().min(1).optional(),
});
export type Receiver = z.output<typeof receiverSchema>;

const HOURS = /^(?:[01]?\d|2[0-3]):[0-5]\d ?[-\u2013] ?(?:(?:[01]?\d|2[0-3]):[0-5]\d|24:00)$/;
const spanSchema = z.string().regex(HOURS, 'write a span such as "22:00-06:00"');

const scheduleSchema = z.strictObject({
  plan: z.enum(['quick', 'standard']).default('standard'),
  /** A node is tested again once its pass is this old. */
  maxAgeDays: z.number().min(0.01).default(7),
  maxNodes: z.int().min(3, 'blame takes three nodes').default(8),
  /** When a test may start, in the server's time zone. */
  hours: z
    .union(
      [spanSchema.transform((span) => [span]), z.array(spanSchema).min(1)],
      'write a span such as "22:00-06:00", or a list of them',
    )
    .optional(),
});
export type Schedule = z.output<typeof scheduleSchema>;

const objectName = z.string().regex(/^[a-z\d][a-z\d.-]*$/, 'write a name of small letters, digits, dots and dashes');

/** The Helm chart writes this. */
const kubernetesSchema = z.strictObject({
  /** For a server outside the cluster. */
  api: accessSchema.optional(),
  namespace: objectName.default('default'),
  /** Pods of this service account may join, each as its own node. */
  agentAccount: objectName.optional(),
  /** Where the server puts its CA for them. */
  caConfigMap: objectName.optional(),
  /** The spec of the pod that holds a node's GPUs during a test. */
  placeholder: z.looseObject({ containers: z.tuple([z.looseObject({})]) }).optional(),
});
export type KubernetesConfig = z.output<typeof kubernetesSchema>;

export const serverConfigSchema = z.strictObject({
  gate: z
    .strictObject({
      /** With `accepted`, a node takes no job until it has passed. */
      require: z.enum(['not-failed', 'accepted']).default('not-failed'),
      /** With `observe`, the gate lets every node through, and `status --would-deny` shows the rest. */
      mode: z.enum(['enforce', 'observe']).default('enforce'),
      /** The most failed nodes that are denied at once. */
      cap: z
        .strictObject({
          count: z.int().min(1).optional(),
          share: z.number().positive().max(1, 'a share lies between 0 and 1: write 0.1 for 10%').optional(),
        })
        .prefault({}),
    })
    .prefault({}),
  retention: retentionSchema,
  notify: z.array(receiverSchema).max(20).default([]),
  schedule: scheduleSchema.optional(),
  kubernetes: kubernetesSchema.optional(),
  live: z
    .strictObject({
      /** How often agents read their GPUs and ports. With 0 they only follow the kernel log. */
      pollSeconds: z.int().min(0).max(86_400).default(15),
      /** How long after a boot its drivers, services and links may take to come up. */
      bootGraceSeconds: z.int().min(0).max(86_400).default(300),
    })
    .prefault({}),
});

export type ServerConfig = z.output<typeof serverConfigSchema>;
