import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isMap, parseDocument } from 'yaml';
import type { z } from 'zod';
import { InputError } from '../../shared/errors.ts';
import { plainYaml, yamlSource } from '../../shared/yaml-file.ts';
import type { Daemon } from '../settings.ts';
import { configPathOf, parseConfig, settingsInFlags } from '../settings.ts';
import type { SetupTarget } from './target.ts';
import { unitOf } from './unit.ts';

const PATH_KEYS = ['dataDir', 'tlsCert', 'tlsKey', 'hostRoot'];

/** The daemon's config with the flags set in it, and the defaults where it was silent. Its other keys and comments stay. */
export function configFileOf<S extends z.ZodObject>(
  target: SetupTarget,
  daemon: Daemon,
  schemas: { settings: S; config: z.ZodType },
  flags: object,
  defaults: Record<string, string>,
) {
  const path = configPathOf(daemon);
  const before =
    target.read(path) ?? `# The keys are in docs/fleet.md. \`gpugate setup ${daemon}\` keeps what you add.\n`;
  const parse = (text: string) =>
    parseConfig(yamlSource(text, target.at(path)), schemas.settings, schemas.config).settings;
  const present: Record<string, unknown> = parse(before);
  const given = Object.entries(settingsInFlags(flags, schemas.settings)).map(([key, value]): [string, unknown] => [
    key,
    PATH_KEYS.includes(key) ? resolve(String(value)) : value,
  ]);
  const changes = Object.entries({ ...defaults, ...present, ...Object.fromEntries(given) }).filter(
    ([key, value]) => JSON.stringify(value) !== JSON.stringify(present[key]),
  );

  // With every value as text, those that stay keep their spelling.
  const document = parseDocument(plainYaml(before), { schema: 'failsafe' });
  // A file of comments alone, or a bare "---", holds no map yet.
  if (!isMap(document.contents)) document.contents = null;
  for (const [key, value] of changes) document.set(key, value);
  const text = changes.length > 0 ? document.toString({ lineWidth: 0 }) : before;
  return { file: { path, text }, settings: parse(text), before: parse(before) };
}

/** A new, empty data directory would give the daemon a new identity, and lose all that it knows. */
export function assertDataMoved(target: SetupTarget, daemon: Daemon, from: string, to: string): void {
  const holdsData = (folder: string) =>
    existsSync(target.at(join(folder, daemon === 'server' ? 'gpugate.db' : 'agent.key')));
  if (holdsData(from) && !holdsData(to))
    throw new InputError(
      `the ${daemon}'s data is in ${from}: stop ${unitOf(daemon)}, move that folder to ${to}, and run this again`,
    );
}
