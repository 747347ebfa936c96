import { InputError } from '../../shared/errors.ts';
import { objectSource, type Problem, parseSource, type Source } from '../../shared/yaml-file.ts';
import { BUILT_IN } from './built-in.ts';
import { gpuHardware, rdmaHardware } from './hardware.ts';
import type { Profile } from './profile.ts';
import { profileSchema } from './schema.ts';

export const BUILT_IN_NAMES = BUILT_IN.map(({ profile }) => profile.name);

export function builtInProfile(name: string): Profile {
  const entry = BUILT_IN.find(({ profile }) => profile.name === name);
  if (!entry) throw new InputError(`there is no built-in profile "${name}"; there are ${BUILT_IN_NAMES.join(', ')}`);
  return resolveProfile(objectSource(entry.profile, name));
}

/** Merges a profile over the one that it extends, and validates the whole. */
export function resolveProfile(source: Source, parentOf: (name: string) => Profile = builtInProfile): Profile {
  if (!isMapping(source.data))
    throw source.refuse([{ path: [], message: 'a profile is a mapping, with a name and its limits' }]);
  const { extends: parentName, ...own } = source.data;
  let data: unknown = source.data;
  if (typeof parentName === 'string') {
    try {
      data = inherit(parentOf(parentName), own);
    } catch (error) {
      throw error instanceof InputError ? source.refuse([{ path: ['extends'], message: error.message }]) : error;
    }
  }
  const profile: Profile = parseSource({ ...source, data }, profileSchema);
  const problems = contradictionsIn(profile);
  if (problems.length > 0) throw source.refuse(problems);
  return profile;
}

/** A limit that the child sets itself is no longer provisional, nor from the parent's source. */
function inherit({ name: _name, description: _description, ...parent }: Profile, child: Record<string, unknown>) {
  const kept = (path: string) => valueAt(child, path) === undefined;
  const sources = Object.fromEntries(Object.entries(parent.sources).filter(([path]) => kept(path)));
  return merge({ ...parent, sources, provisional: parent.provisional.filter(kept) }, child);
}

/** Mappings merge key by key, lists are replaced, and null removes a key. */
function merge(parent: unknown, child: unknown): unknown {
  if (!isMapping(parent) || !isMapping(child)) return child;
  const entries = Object.entries({ ...parent, ...child }).filter(([key]) => child[key] !== null || !(key in parent));
  return Object.fromEntries(entries.map(([key, value]) => [key, key in child ? merge(parent[key], value) : value]));
}

function contradictionsIn(profile: Profile): Problem[] {
  const problems: Problem[] = [];
  const gpus = gpuHardware.of(profile);
  // Limits on hardware that is not required would never be judged.
  if (Object.keys(profile.gpus ?? {}).length > 0 && (gpus.count ?? gpus.minCount) === undefined) {
    problems.push({ path: ['gpus'], message: 'state count or minCount too' });
  }
  const { ports, rails } = rdmaHardware.of(profile);
  if (ports === undefined && !rails && Object.keys(profile.rdma ?? profile.roce ?? {}).length > 0)
    problems.push({ path: ['rdma'], message: 'state ports too' });
  if (rails && rails.length !== (ports ?? rails.length)) {
    problems.push({ path: ['rdma', 'rails'], message: `it maps ${rails.length} rails, but rdma.ports is ${ports}` });
  }
  if (rails && (['port', 'gpu'] as const).some((key) => new Set(rails.map((rail) => rail[key])).size < rails.length)) {
    problems.push({ path: ['rdma', 'rails'], message: 'each rail needs a port and a GPU of its own' });
  }
  for (const [index, path] of profile.provisional.entries()) {
    if (valueAt(profile, path) === undefined)
      problems.push({ path: ['provisional', index], message: `there is no limit ${path}` });
  }
  return problems;
}

const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const valueAt = (data: unknown, path: string): unknown =>
  path.split('.').reduce((parent, key) => (isMapping(parent) ? parent[key] : undefined), data);
