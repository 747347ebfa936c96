import { z } from 'zod';

const statusSchema = z.enum(['fail', 'warn', 'unknown', 'pass', 'skip', 'not-run']);

/** A test takes the first of these that any of its results has. */
export const DCGMI_STATUSES = statusSchema.options;

const resultSchema = z.object({
  status: statusSchema,
  gpus: z.array(z.int()).describe('Empty for a result on the whole node, or on something other than a GPU'),
  warnings: z.array(z.object({ message: z.string(), errorId: z.int().nullable() })),
  info: z.array(z.string()),
});

const testSchema = z.object({
  name: z.string(),
  category: z.string().nullable(),
  status: statusSchema,
  results: z.array(resultSchema),
});

export const dcgmiDiagSchema = z.object({
  version: z.string().nullable(),
  driverVersion: z.string().nullable(),
  tests: z.array(testSchema),
  runtimeError: z.string().nullable(),
  truncated: z.boolean(),
});

export type DcgmiDiag = z.infer<typeof dcgmiDiagSchema>;
export type DcgmiTest = z.infer<typeof testSchema>;
export type DcgmiResult = z.infer<typeof resultSchema>;
export type DcgmiStatus = z.infer<typeof statusSchema>;
