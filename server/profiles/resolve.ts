import { InputError } from '../../shared/errors.ts';
import { isRecord } from '../../shared/formats/json.ts';
import { objectSource, parseSource, type Source } from '../../shared/yaml-file.ts';
import { limitAt, type Profile } from '../engine/model/profile.ts';
import type { Candidate } from '../engine/model/run.ts';
import { BUILT_IN } from './built-in.ts';
import { contradictionsIn, DEPENDENT_LIMITS } from './contradictions.ts';
import { withRemovals } from './removals.ts';
import { profileSchema } from './schema.ts';

export const BUILT_IN_NAMES = BUILT_IN.map(({ profile }) => profile.name);

export function builtInProfile(name: string): Profile {
  const entry = BUILT_IN.find(({ profile }) => profile.name === name);
  if (!entry) throw new InputError(`there is no built-in profile "${name}"; there are ${BUILT_IN_NAMES.join(', ')}`);
  return resolveProfile(objectSource(entry.profile, name));
}

/** What a run that names no profile chooses from. */
export const candidates = (): Candidate[] =>
  BUILT_IN.map(({ deviceIds = [], profile: { name }, unnamed }) => {
    const profile = builtInProfile(name);
    return {
      deviceIds,
      profile,
      chosen: { ...(unnamed ? resolveProfile(objectSource(unnamed, name)) : profile), chosen: true },
    };
  });

/** Merges a profile over the one that it extends, and validates the whole. */
export function resolveProfile(source: Source, parentOf: (name: string) => Profile = builtInProfile): Profile {
  if (!isRecord(source.data))
    throw source.refuse([{ path: [], message: 'a profile is a mapping, with a name and its limits' }]);
  const { extends: parentName } = parseSource(source, profileSchema.pick({ extends: true }).loose());
  const { extends: _, ...own } = source.data;
  let parent: Profile | undefined;
  try {
    parent = parentName === undefined ? undefined : parentOf(parentName);
  } catch (error) {
    throw error instanceof InputError ? source.refuse([{ path: ['extends'], message: error.message }]) : error;
  }
  const merged: Profile = parseSource({ ...source, data: parent ? inherit(parent, own) : own }, profileSchema);
  const profile = parent ? withRemovals(merged, parent, source) : merged;
  const problems = contradictionsIn(profile);
  if (problems.length > 0) throw source.refuse(problems);
  return profile;
}

/** The other keys that say as much as one that is inferred. */
const SETTLED_BY = { 'gpus.minCount': ['gpus.count'], 'rdma.ports': ['rdma.rails'], 'rdma.rateGbps': [] };

/** A limit that the child sets itself is no longer provisional or inferred, nor from the parent's source. */
function inherit(
  { name: _name, description: _description, chosen: _chosen, inferred, ...whole }: Profile,
  child: Record<string, unknown>,
) {
  // A child that has none of some hardware inherits no limits on it.
  const moot = DEPENDENT_LIMITS.flatMap(({ count, paths }) => (limitAt(child, count) === 0 ? paths : []));
  const removal = (path: string) => path.split('.').reduceRight((inner: unknown, key) => ({ [key]: inner }), null);
  const parent = moot.reduce(
    (data: unknown, path) => (limitAt(data, path) === undefined ? data : merge(data, removal(path))),
    whole,
  );

  const limits = merge(parent, child);
  const kept = (path: string) => limitAt(child, path) === undefined && limitAt(limits, path) !== undefined;
  const open = inferred?.filter(
    (path) =>
      ![path, ...SETTLED_BY[path]].some((key) => limitAt(child, key) !== undefined) &&
      !moot.includes(path.split('.')[0] ?? ''),
  );
  const sources = Object.fromEntries(Object.entries(whole.sources).filter(([path]) => kept(path)));
  return merge(
    merge(merge(parent, { sources: null }), {
      sources,
      provisional: whole.provisional.filter(kept),
      ...(open?.length && { inferred: open }),
    }),
    child,
  );
}

/** Mappings merge key by key, lists are replaced, and null removes a key. */
function merge(parent: unknown, child: unknown): unknown {
  if (!isRecord(parent) || !isRecord(child)) return child;
  const entries = Object.entries({ ...parent, ...child }).filter(([key]) => child[key] !== null || !(key in parent));
  return Object.fromEntries(entries.map(([key, value]) => [key, key in child ? merge(parent[key], value) : value]));
}
