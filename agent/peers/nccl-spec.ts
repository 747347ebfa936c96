import { z } from 'zod';
import { COLLECTIVES, MAX_RANKS, WIRE_COLLECTIVES } from '../../shared/collectives.ts';
import { BURN_IN_LOADS } from '../../shared/facts/gpu-tests.ts';
import type { NcclSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { refuseNcclSetting } from '../../shared/nccl-variables.ts';
import { PCI_ADDRESS } from '../../shared/pci.ts';
import { GiB } from '../../shared/units.ts';
import { validated } from './peer.ts';

const collective = z
  .number()
  .transform((wire) => COLLECTIVES.find((name) => WIRE_COLLECTIVES[name] === wire))
  .pipe(z.enum(COLLECTIVES));

export const pciAddressSchema = z.string().regex(PCI_ADDRESS);
export const gpuListSchema = z
  .array(z.object({ pciAddress: pciAddressSchema, uuid: z.string().max(64) }))
  .min(1)
  .max(64);
export const portListSchema = z.array(z.string().regex(/^[\w.-]{1,64}:\d{1,3}$/)).max(64);

/** What both engines are told. */
export const collectivesShape = {
  steps: z
    .array(
      z.object({
        collective,
        sizeBytes: z
          .int()
          .min(4)
          .max(64 * GiB),
      }),
    )
    .min(1)
    .max(1024),
  warmupIterations: z.int().max(10_000),
  iterations: z.int().min(1).max(10_000),
  settings: z.record(z.string(), z.string()).superRefine((settings, context) => {
    for (const [name, value] of Object.entries(settings)) {
      const message = refuseNcclSetting(name, value);
      if (message) context.addIssue({ code: 'custom', message });
    }
  }),
};

const specSchema = z
  .object({
    gpus: gpuListSchema,
    firstRank: z.int(),
    // Beyond this, the test pattern's sums are no longer exact.
    rankCount: z.int().max(MAX_RANKS),
    ports: portListSchema,
    loadSeconds: z.int().max(86_400).default(0),
    load: z.enum(BURN_IN_LOADS).default('bf16'),
    ...collectivesShape,
  })
  .refine((spec) => spec.firstRank + spec.gpus.length <= spec.rankCount, 'the ranks exceed the rank count');

export const validateNcclSpec = (spec: NcclSpec) => validated(specSchema, spec);
