import { isRecord, leavesOf } from '../../shared/formats/json.ts';
import { oneLine, plural } from '../../shared/text.ts';
import { isBlank, type Source } from '../../shared/yaml-file.ts';
import type { Profile } from '../engine/model/profile.ts';
import { profileSchema } from './schema.ts';

const limitsOf = ({
  name: _name,
  description: _description,
  sources: _sources,
  provisional: _provisional,
  removed: _removed,
  chosen: _chosen,
  ...limits
}: Profile) => limits;

/** Where the child has a null and the parent a value, with the limits that the parent has there. */
function nullsIn(
  child: unknown,
  parent: unknown,
  path: string[] = [],
): { path: string[]; limits: [string, string][] }[] {
  if (child === null) return [{ path, limits: leavesOf(parent, path.join('.')) }];
  if (!isRecord(child) || !isRecord(parent)) return [];
  return Object.entries(parent).flatMap(([key, value]) => nullsIn(child[key], value, [...path, key]));
}

/** Records the inherited limits that a null removed. YAML reads a blank as null too, but that is usually a slip. */
export function withRemovals(profile: Profile, parent: Profile, source: Source): Profile {
  // What falls back to its default may have the same value as before, even where its whole section is gone.
  const sections = Object.keys(parent).flatMap((key) => (isRecord(parent[key]) ? [[key, {}]] : []));
  const now = new Map(leavesOf(limitsOf(profileSchema.parse({ ...Object.fromEntries(sections), ...profile }))));
  const removals = nullsIn(source.data, limitsOf(parent))
    .map(({ path, limits }) => ({ path, limits: limits.filter(([key, value]) => now.get(key) !== value) }))
    .filter(({ limits }) => limits.length > 0);

  const blanks = removals.filter(({ path }) => isBlank(source, path));
  if (blanks.length > 0)
    throw source.refuse(
      blanks.map(({ path, limits }) => ({
        path,
        message: `it is blank, which would remove ${plural(limits.length, 'limit')} of ${parent.name} (${oneLine(limits.map(([key]) => key).join(', '), 200)}). Delete the key to inherit, or write null to remove`,
      })),
    );

  const { removed: _, ...rest } = profile;
  const before = new Map(leavesOf(limitsOf(parent)));
  const earlier = Object.entries({ ...profile.removed, ...parent.removed }).filter(
    ([key]) => now.get(key) === before.get(key),
  );
  const removed = [...earlier, ...removals.flatMap(({ limits }) => limits)];
  return removed.length > 0 ? { ...rest, removed: Object.fromEntries(removed) } : rest;
}
