import { existsSync } from 'node:fs';
import { z } from 'zod';
import { parseAddress } from '../shared/address.ts';
import { InputError, messageOf } from '../shared/errors.ts';
import { NODE_NAME, NODE_NAME_RULE } from '../shared/hostlist.ts';
import { createLog, LOG_FORMATS, LOG_LEVELS, type Log } from '../shared/log.ts';
import type { Problem, Source } from '../shared/yaml-file.ts';
import { objectSource, parseSource } from '../shared/yaml-file.ts';
import { parseChoice } from './arguments.ts';
import { writesToJournal } from './systemd.ts';
import { readYamlSource } from './user-files.ts';

export type Daemon = 'server' | 'agent';

/** The unit's state directory. */
export const AGENT_DATA_DIR = '/var/lib/gpugate-agent';

export const configPathOf = (daemon: Daemon): string => `/etc/gpugate/${daemon}.yaml`;

const text = z.string().min(1).optional();

const ADDRESS_RULE = 'write HOST:PORT, such as 0.0.0.0:7400';

const address = (defaultPort?: number) =>
  z
    .string(ADDRESS_RULE)
    .refine((value) => !/^\d+$/.test(value), { error: ADDRESS_RULE, abort: true })
    .superRefine((value, context) => {
      try {
        parseAddress(value, defaultPort);
      } catch (error) {
        context.addIssue(messageOf(error));
      }
    })
    .optional();

const daemonSettings = z.object({
  dataDir: text,
  listen: address(),
  logLevel: z.enum(LOG_LEVELS).optional(),
  logFormat: z.enum(LOG_FORMATS).optional(),
});
type DaemonSettings = z.output<typeof daemonSettings>;

export const serverSettingsSchema = daemonSettings.extend({
  tlsName: z
    .union([z.string().transform((names) => names.split(/[\s,]+/).filter(Boolean)), z.array(z.string().min(1))])
    .optional(),
  tlsCert: text,
  tlsKey: text,
});

export const agentSettingsSchema = daemonSettings.extend({
  server: text,
  name: text,
  joinTokenFile: text,
  advertise: address(0),
  hostRoot: text,
});

export function assertTlsPair({ tlsCert, tlsKey }: z.output<typeof serverSettingsSchema>): void {
  if (!tlsCert !== !tlsKey) throw new InputError('--tls-cert and --tls-key go together');
}

export function assertNodeName(name: string): void {
  if (!NODE_NAME.test(name)) throw new InputError(`"${name}" cannot be this node's name: ${NODE_NAME_RULE}`);
}

const wordsOf = (key: string) => key.split(/(?=[A-Z])/);
const flagOf = (key: string) => `--${wordsOf(key).join('-').toLowerCase()}`;
const variableOf = (key: string) =>
  key === 'logLevel' ? 'GPUGATE_LOG' : `GPUGATE_${wordsOf(key).join('_').toUpperCase()}`;

/** The keys of a daemon's config file that are also flags, and the rest, which only the file holds. */
export function parseConfig<S extends z.ZodObject, C extends z.ZodType>(
  source: Source,
  settingsSchema: S,
  configSchema: C,
) {
  const entries = Object.entries(
    parseSource({ ...source, data: source.data ?? {} }, z.record(z.string(), z.unknown())),
  );
  const part = (isSetting: boolean) => ({
    ...source,
    data: Object.fromEntries(entries.filter(([key]) => Object.hasOwn(settingsSchema.shape, key) === isSetting)),
  });
  return { settings: parseSource(part(true), settingsSchema), config: parseSource(part(false), configSchema) };
}

/** A flag outranks its variable, which outranks the file. */
export function readSettings<S extends z.ZodObject, C extends z.ZodType>(
  daemon: Daemon,
  flags: { config?: string },
  settingsSchema: S,
  configSchema: C,
  env = process.env,
) {
  const file = flags.config ?? (env.GPUGATE_CONFIG || (existsSync(configPathOf(daemon)) ? configPathOf(daemon) : null));
  const { settings, config } = parseConfig(
    file === null ? objectSource({}, daemon) : readYamlSource(file),
    settingsSchema,
    configSchema,
  );
  const variables = Object.keys(settingsSchema.shape).map((key) => [key, env[variableOf(key)] || undefined]);
  const fromEnvironment = settingsIn(Object.fromEntries(variables), settingsSchema, variableOf);
  return { config, settings: { ...settings, ...fromEnvironment, ...settingsInFlags(flags, settingsSchema) } };
}

function settingsIn<S extends z.ZodObject>(values: object, schema: S, labelOf: (key: string) => string): z.output<S> {
  const given = Object.entries(values).filter(([key, value]) => key in schema.shape && value !== undefined);
  const refuse = (problems: readonly Problem[]) =>
    new InputError(problems.map(({ path, message }) => `${labelOf(String(path[0]))}: ${message}`).join('\n'));
  return parseSource({ data: Object.fromEntries(given), refuse }, schema);
}

export const settingsInFlags = <S extends z.ZodObject>(flags: object, schema: S): z.output<S> =>
  settingsIn(flags, schema, flagOf);

export function requiredSetting(value: string | undefined, key: string, daemon: Daemon): string {
  if (value !== undefined) return value;
  throw new InputError(
    `${flagOf(key)} is required, or else ${variableOf(key)}, or ${key} in ${configPathOf(daemon)}, which \`gpugate setup ${daemon}\` writes`,
  );
}

export const daemonLog = (usualLevel = 'info'): Log =>
  createLog(parseChoice('GPUGATE_LOG', z.enum(LOG_LEVELS), process.env.GPUGATE_LOG || usualLevel));

export const configuredLog = ({ logLevel = 'info', logFormat }: DaemonSettings): Log =>
  createLog(logLevel, logFormat ?? (writesToJournal() ? 'journal' : 'json'));
