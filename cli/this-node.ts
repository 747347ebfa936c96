import { hostname } from 'node:os';
import type { NodeOptions } from '../agent/agent.ts';
import { agentConfigSchema } from '../agent/config.ts';
import { createRealHost } from '../agent/host/real-host.ts';
import { readConfig } from './user-files.ts';

export interface NodeFlags {
  name?: string;
  hostRoot: string;
  config?: string;
}

/** The real machine, as both `agent` and `check` see it. */
export function thisNode(flags: NodeFlags): NodeOptions {
  const name = flags.name ?? hostname().split('.')[0] ?? '';
  const config = readConfig(agentConfigSchema, flags.config, '/etc/gpugate/agent.yaml');
  return {
    name,
    config,
    host: createRealHost({ root: flags.hostRoot, lockSuffix: config.test.sharedGpu ? name : '' }),
  };
}
