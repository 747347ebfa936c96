import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { agentConfigSchema } from '../../agent/config.ts';
import { createRealHost } from '../../agent/host/real-host.ts';
import { tryHooks } from '../../agent/slurm.ts';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { packageFile } from '../../shared/package-files.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { HOOKS_FOLDER, parseHookSettings } from '../../shared/slurm-hooks.ts';
import { yamlSource } from '../../shared/yaml-file.ts';
import { parseChoice } from '../arguments.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printLines } from '../output/text.ts';
import { AGENT_DATA_DIR, agentSettingsSchema, configPathOf, parseConfig } from '../settings.ts';
import type { SetupFlags } from '../setup/target.ts';
import { openTarget, shellWord } from '../setup/target.ts';
import { shortHostname } from '../this-node.ts';
import { readUserText } from '../user-files.ts';

interface Flags extends SetupFlags {
  server?: string;
  tokenFile?: string;
  ca?: string;
  onOutage?: string;
  ask?: string;
  nextProlog?: string;
  nextHealthCheck?: string;
}

const SLURM_CONF_LINES = [
  `Prolog=${HOOKS_FOLDER}/prolog.sh`,
  'PrologFlags=Alloc',
  `HealthCheckProgram=${HOOKS_FOLDER}/health-check.sh`,
  'HealthCheckInterval=60',
  'SchedulerParameters=nohold_on_prolog_fail',
];

/** slurm.conf is left alone: it must be the same on every node, and is often generated. */
export async function setupSlurm(flags: Flags): Promise<ExitCode> {
  const target = openTarget(flags);
  const config = configPathOf('agent');
  const agent = parseConfig(
    yamlSource(target.read(config) ?? '', target.at(config)),
    agentSettingsSchema,
    agentConfigSchema,
  );
  const before =
    target.read(`${HOOKS_FOLDER}/settings`) ?? '# Read by the hooks beside it. The keys are in docs/slurm.md.\n';
  const present = parseHookSettings(before);
  const url = flags.server ?? present.GPUGATE_URL ?? agent.settings.server;
  if (url === undefined) throw new InputError('run `gpugate setup agent` first, or pass --server');
  const token = flags.tokenFile === undefined ? undefined : readUserText(flags.tokenFile).trim();
  // It refuses a URL that would expose the token.
  createRestClient({ url, token });
  const tokenPath = `${HOOKS_FOLDER}/token`;
  if (
    token === undefined
      ? target.isLive && !existsSync(present.GPUGATE_TOKEN_FILE || tokenPath)
      : !/^gg_read_[0-9a-f]+$/.test(token)
  )
    throw new InputError(
      '--token-file must hold a token from `gpugate token create --role read`: every node keeps a copy',
    );

  const settings = {
    GPUGATE_URL: url.replace(/\/+$/, ''),
    GPUGATE_AGENT_DIR: agent.settings.dataDir ?? present.GPUGATE_AGENT_DIR ?? AGENT_DATA_DIR,
    GPUGATE_TOKEN_FILE: token && tokenPath,
    GPUGATE_CA: flags.ca && resolve(flags.ca),
    GPUGATE_ON_OUTAGE: flags.onOutage && parseChoice('--on-outage', z.enum(['saved', 'deny']), flags.onOutage),
    GPUGATE_ASK: flags.ask && parseChoice('--ask', z.enum(['when-stale', 'always']), flags.ask),
    GPUGATE_NEXT_PROLOG: chained('--next-prolog', flags.nextProlog),
    GPUGATE_NEXT_HEALTH_CHECK: chained('--next-health-check', flags.nextHealthCheck),
    SLURM_CONF: agent.config.slurm.conf,
  };
  const hooks = packageFile('agent/deploy/slurm');
  target.write([
    ...(token === undefined ? [] : [{ path: tokenPath, text: `${token}\n`, mode: 0o600 }]),
    { path: `${HOOKS_FOLDER}/settings`, text: withAssignments(before, settings) },
    ...readdirSync(hooks)
      .filter((name) => name.endsWith('.sh'))
      .map((name) => {
        const text = readFileSync(join(hooks, name), 'utf8');
        return { path: `${HOOKS_FOLDER}/${name}`, text, mode: name === 'common.sh' ? 0o644 : 0o755 };
      }),
  ]);
  if (target.isLive) await assertHooksWork(agent.settings.name ?? shortHostname());
  printLines([
    '',
    'Once every node has the hooks, put these in slurm.conf, adding to any flags there, and run scontrol reconfigure:',
    ...SLURM_CONF_LINES.map((line) => `  ${line}`),
    'Slurm runs them on nodes without GPUs too, and drains a node that lacks them. `gpugate doctor` says what to do there.',
    'To keep hooks that you have, pass them as --next-prolog and --next-health-check.',
  ]);
  return EXIT.ok;
}

async function assertHooksWork(name: string): Promise<void> {
  const { cause } = await tryHooks({ name, host: createRealHost({ root: '/' }) });
  if (!cause) return;
  const hint = /certificate/i.test(cause)
    ? "\nfor a server with the site's own certificate, pass --ca FILE, or --ca '' for the system's roots"
    : '';
  throw new EnvironmentError(`the hooks are written, but cannot ask the server: ${cause}${hint}`);
}

function chained(flag: string, program: string | undefined): string | undefined {
  if (program && resolve(program).startsWith(`${HOOKS_FOLDER}/`))
    throw new InputError(`${flag} names gpugate's own hook, which would call itself`);
  return program && resolve(program);
}

/** The script with these values set, and all else that the site wrote in it kept. */
function withAssignments(script: string, values: Record<string, string | undefined>): string {
  const present = parseHookSettings(script);
  let lines = script.trimEnd().split(/\r\n?|\n/);
  for (const [name, value] of Object.entries(values)) {
    if (value === undefined || value === present[name]) continue;
    lines = [...lines.filter((line) => !(name in parseHookSettings(line))), `${name}=${shellWord(value)}`];
  }
  return `${lines.join('\n')}\n`;
}
