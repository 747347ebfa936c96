import { promisify } from 'node:util';
import { gunzipSync, gzip, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { messageOf } from '../errors.ts';
import type { Fact } from '../gen/gpugate/v1/fact.ts';
import { KiB, MiB } from '../units.ts';
import {
  FACTS,
  type FactKind,
  type Facts,
  type FactValue,
  factErrorSchema,
  isFactKind,
  type Observed,
} from './index.ts';

const SMALL_RAW_LENGTH = 32 * KiB;
const MAX_RAW_BYTES = 512 * MiB;
const bodySchema = z.object({ value: z.unknown().optional(), error: factErrorSchema.optional() });

export async function sealFact<K extends FactKind>(
  kind: K,
  { value, error }: Observed<FactValue<K>>,
  raw: string,
): Promise<Fact> {
  const json = JSON.stringify({ value, error });
  return { kind, version: FACTS[kind].version, json, rawGzip: await compress(raw) };
}

/** Most output is a few kilobytes, for which a trip to another thread, or a full-size window, costs more than the work. */
function compress(raw: string): Buffer | Promise<Buffer> {
  return raw.length > SMALL_RAW_LENGTH
    ? promisify(gzip)(raw)
    : gzipSync(raw, { windowBits: 12, memLevel: 4, chunkSize: KiB });
}

export const rawTextOf = (fact: Pick<Fact, 'rawGzip'>): string =>
  fact.rawGzip.length === 0 ? '' : gunzipSync(fact.rawGzip, { maxOutputLength: MAX_RAW_BYTES }).toString();

/** Validates envelopes. A kind from a newer agent is passed over; a body that does not fit becomes an error. */
export function openFacts(envelopes: readonly Omit<Fact, 'rawGzip'>[]): Facts {
  const facts: Record<string, Observed<unknown>> = {};
  for (const { kind, version, json } of envelopes) if (isFactKind(kind)) facts[kind] = open(kind, version, json);
  return facts;
}

function open(kind: FactKind, version: number, json: string): Observed<unknown> {
  try {
    if (version !== FACTS[kind].version) throw new Error(`it is version ${version}, not ${FACTS[kind].version}`);
    const { value, error } = bodySchema.parse(JSON.parse(json));
    return error ? { error } : { value: FACTS[kind].schema.parse(value) };
  } catch (error) {
    const why = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    return { error: { cause: 'unreadable', message: `the agent's ${kind} fact cannot be read: ${why}` } };
  }
}
