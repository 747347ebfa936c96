import { linesOf } from './scan.ts';

/** Reads smpquery and perfquery, which print a name, a row of dots and a value on each line. */
export function parseIbFields(text: string): Record<string, string> | null {
  const fields = linesOf(text).flatMap((line) => {
    const [, name, value] = /^(\w[\w ]*):\.*(.*)$/.exec(line.trimEnd()) ?? [];
    return name && value ? [[name, value]] : [];
  });
  return fields.length > 0 ? Object.fromEntries(fields) : null;
}
