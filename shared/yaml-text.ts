// YAML guesses a value's type from its spelling, and so reads 28.40 as 28.4. Only the schema knows where text is meant.

import { z } from 'zod';
import { isRecord, valueAt } from './formats/json.ts';

type Shape = z.core.JSONSchema.BaseSchema;

const alternativesOf = (shape: Shape['items']): Shape[] =>
  typeof shape !== 'object' || Array.isArray(shape)
    ? []
    : ((shape.anyOf ?? shape.oneOf)?.flatMap(alternativesOf) ?? [shape]);

/** The data, with each value that the schema takes as text spelt as in `written`, and each choice in the schema's letter case. */
export function withTextAsWritten(data: unknown, written: unknown, schema: z.ZodType): unknown {
  return restore(data, written, alternativesOf(z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' })));
}

function restore(value: unknown, written: unknown, shapes: Shape[], isInList = false): unknown {
  if (shapes.length === 0) return value;
  if (Array.isArray(value) && Array.isArray(written))
    return value.map((item, at) => {
      const inner = shapes.flatMap((shape) => alternativesOf(shape.prefixItems?.[at] ?? shape.items));
      return restore(item, written[at], inner, true);
    });
  if (isRecord(value))
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => {
        const inner = shapes.flatMap((shape) => alternativesOf(shape.properties?.[key] ?? shape.additionalProperties));
        return [key, restore(item, valueAt(written, key), inner)];
      }),
    );

  const choice = shapes
    .flatMap((shape) => shape.enum ?? shape.const ?? [])
    .find(
      (each) => typeof each === 'string' && typeof value === 'string' && each.toLowerCase() === value.toLowerCase(),
    );
  if (choice) return choice;

  const types = shapes.flatMap((shape) => (shape.enum || shape.const ? [] : (shape.type ?? [])));
  if (typeof written !== 'string' || written === '' || !types.includes('string')) return value;
  // Under a key, null removes, and true or false is more likely a mistake than a name. In a list they are arguments.
  if (typeof value !== 'number') return isInList ? written : value;
  return types.includes('number') && String(value) === written ? value : written;
}
