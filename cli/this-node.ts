import { hostname } from 'node:os';
import { resolve } from 'node:path';
import type { NodeOptions } from '../agent/config.ts';
import { agentConfigSchema, storageFoldersSchema } from '../agent/config.ts';
import { createRealHost } from '../agent/host/real-host.ts';
import { InputError } from '../shared/errors.ts';
import { oneLine } from '../shared/text.ts';
import { objectSource, parseSource } from '../shared/yaml-file.ts';
import { agentSettingsSchema, readSettings } from './settings.ts';

export interface NodeFlags {
  name?: string;
  hostRoot?: string;
  config?: string;
  storage?: string[];
}

export const shortHostname = (): string => hostname().split('.')[0] ?? '';

export const readAgentSettings = (flags: NodeFlags) =>
  readSettings('agent', flags, agentSettingsSchema, agentConfigSchema);

function foldersIn({ storage = [] }: NodeFlags) {
  const entries = storage.map((text) => {
    const [, name, folder] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
    if (!folder) throw new InputError(`--storage needs NAME=DIR, such as scratch=/scratch, not "${oneLine(text, 80)}"`);
    return [name, resolve(folder)];
  });
  if (new Set(entries.map(([name]) => name)).size < entries.length)
    throw new InputError('each --storage needs a name of its own');
  return parseSource(objectSource(Object.fromEntries(entries), '--storage'), storageFoldersSchema);
}

/** The real machine, as both `agent` and `check` see it. */
export function thisNode(flags: NodeFlags, { settings, config } = readAgentSettings(flags)): NodeOptions {
  const { name = shortHostname(), hostRoot = '/' } = settings;
  const host = createRealHost({ root: hostRoot, lockSuffix: config.test.sharedGpu ? name : '' });
  return { name, config: { ...config, storage: { ...config.storage, ...foldersIn(flags) } }, host };
}
