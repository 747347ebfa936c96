import { unique } from '../../../shared/collections.ts';
import { because } from '../model/cause.ts';
import { namedPart } from '../model/part.ts';
import type { TestedPart } from './part-test.ts';

/** A part for each name that the profile or the agent's config has. Released agents list none. */
export function configuredParts(
  stated: Iterable<string>,
  listed: readonly string[] | undefined,
  key: string,
): TestedPart[] {
  return unique([...stated, ...(listed ?? [])]).map((name) => ({
    part: namedPart(name),
    key: name,
    subject: 'the node',
    place: { part: name },
    obstacle: listed?.includes(name)
      ? null
      : because(
          listed ? `the agent's config has no ${name} under ${key}` : `the agent cannot test ${name}; upgrade it`,
        ),
  }));
}
