import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import type { Profile } from '../server/engine/model/profile.ts';
import { BUILT_IN_NAMES, builtInProfile, resolveProfile } from '../server/profiles/resolve.ts';
import { InputError } from '../shared/errors.ts';
import { readYamlSource } from './user-files.ts';

/** A built-in profile's name, or a file, which may extend another file beside it. */
export function loadProfile(nameOrFile: string, extendedBy: readonly string[] = []): Profile {
  const from = extendedBy.at(-1);
  const file = from && !isAbsolute(nameOrFile) ? join(dirname(from), nameOrFile) : nameOrFile;
  const looksLikeFile = /[./]/.test(nameOrFile) || existsSync(file);
  if (BUILT_IN_NAMES.includes(nameOrFile) || !looksLikeFile) return builtInProfile(nameOrFile);
  if (extendedBy.some((child) => resolve(child) === resolve(file))) throw new InputError(`${file} extends itself`);
  return resolveProfile(readYamlSource(file), (parent) => loadProfile(parent, [...extendedBy, file]));
}
