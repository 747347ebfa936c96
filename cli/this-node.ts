import { hostname } from 'node:os';
import type { NodeOptions } from '../agent/config.ts';
import { agentConfigSchema } from '../agent/config.ts';
import { createRealHost } from '../agent/host/real-host.ts';
import { agentSettingsSchema, readSettings } from './settings.ts';

export interface NodeFlags {
  name?: string;
  hostRoot?: string;
  config?: string;
}

export const shortHostname = (): string => hostname().split('.')[0] ?? '';

export const readAgentSettings = (flags: NodeFlags) =>
  readSettings('agent', flags, agentSettingsSchema, agentConfigSchema);

/** The real machine, as both `agent` and `check` see it. */
export function thisNode(flags: NodeFlags, { settings, config } = readAgentSettings(flags)): NodeOptions {
  const { name = shortHostname(), hostRoot = '/' } = settings;
  return { name, config, host: createRealHost({ root: hostRoot, lockSuffix: config.test.sharedGpu ? name : '' }) };
}
