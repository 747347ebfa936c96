import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { agentConfigSchema } from '../../agent/config.ts';
import { caPinIn } from '../../shared/enrolment.ts';
import { InputError } from '../../shared/errors.ts';
import { NODE_NAME, NODE_NAME_RULE } from '../../shared/hostlist.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { AGENT_DATA_DIR, agentSettingsSchema } from '../settings.ts';
import { configFileOf } from '../setup/config-file.ts';
import { assertSystemd, startService, unitFilesOf } from '../setup/service.ts';
import type { SetupFlags } from '../setup/target.ts';
import { openTarget } from '../setup/target.ts';
import { readUserText } from '../user-files.ts';

const JOIN_TOKEN_PATH = '/etc/gpugate/join.token';
const DEFAULTS = { dataDir: AGENT_DATA_DIR, listen: '0.0.0.0:7401', joinTokenFile: JOIN_TOKEN_PATH };

export async function setupAgent({
  joinTokenFile,
  ...flags
}: SetupFlags & { joinTokenFile?: string }): Promise<ExitCode> {
  const target = openTarget(flags);
  const schemas = { settings: agentSettingsSchema, config: agentConfigSchema };
  const given = { ...flags, ...(joinTokenFile !== undefined && { joinTokenFile: JOIN_TOKEN_PATH }) };
  const { file, settings } = configFileOf(target, 'agent', schemas, given, DEFAULTS);
  const { server, name, dataDir = DEFAULTS.dataDir } = settings;
  if (server === undefined) throw new InputError('--server is required: the URL that `gpugate setup server` printed');
  // It refuses a URL that the agent would refuse.
  createRestClient({ url: server });
  if (name !== undefined && !NODE_NAME.test(name))
    throw new InputError(`"${name}" cannot be this node's name: ${NODE_NAME_RULE}`);

  const token = joinTokenFile === undefined ? null : readUserText(joinTokenFile).trim();
  const canJoin = [join(dataDir, 'agent.pem'), settings.joinTokenFile ?? JOIN_TOKEN_PATH].some((path) =>
    existsSync(target.at(path)),
  );
  if (token === null ? target.isLive && !canJoin : !caPinIn(token))
    throw new InputError('--join-token-file must hold a token from `gpugate token create --role join`');

  const tokenFiles = token === null ? [] : [{ path: JOIN_TOKEN_PATH, text: `${token}\n`, mode: 0o600 }];
  const files = [file, ...tokenFiles, ...unitFilesOf(target, 'agent')];
  assertSystemd(target);
  await startService(target, 'agent', target.write(files));
  return EXIT.ok;
}
