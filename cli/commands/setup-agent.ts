import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { agentConfigSchema } from '../../agent/config.ts';
import { createEnrolment } from '../../agent/enrolment.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { caPinIn, caPinOf } from '../../shared/enrolment.ts';
import { InputError } from '../../shared/errors.ts';
import { createRestClient, RefusedError } from '../../shared/rest-client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { AGENT_DATA_DIR, agentSettingsSchema, assertNodeName } from '../settings.ts';
import { assertDataMoved, configFileOf } from '../setup/config-file.ts';
import { assertSystemd, startService } from '../setup/service.ts';
import type { SetupFlags } from '../setup/target.ts';
import { openTarget } from '../setup/target.ts';
import { unitFilesOf } from '../setup/unit.ts';
import { shortHostname } from '../this-node.ts';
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
  const { file, settings, before } = configFileOf(target, 'agent', schemas, given, DEFAULTS);
  const { server, name, dataDir = DEFAULTS.dataDir } = settings;
  if (server === undefined) throw new InputError('--server is required: the URL that `gpugate setup server` printed');
  // It refuses a URL that the agent would refuse.
  createRestClient({ url: server });
  if (name !== undefined) assertNodeName(name);
  assertDataMoved(target, 'agent', before.dataDir ?? DEFAULTS.dataDir, dataDir);

  const token = joinTokenFile === undefined ? null : readUserText(joinTokenFile).trim();
  const canJoin = [join(dataDir, 'agent.pem'), settings.joinTokenFile ?? JOIN_TOKEN_PATH].some((path) =>
    existsSync(target.at(path)),
  );
  if (token === null ? target.isLive && !canJoin : !caPinIn(token))
    throw new InputError('--join-token-file must hold a token from `gpugate token create --role join`');
  const caPath = join(dataDir, 'ca.pem');
  const caPem = target.read(caPath);
  if (token && caPem && caPinOf(caPem) !== caPinIn(token))
    throw new InputError(
      `this node has joined another server than the token's; to move it, delete ${target.at(caPath)} and run this again`,
    );

  const tokenFiles = token === null ? [] : [{ path: JOIN_TOKEN_PATH, text: `${token}\n`, mode: 0o600 }];
  const files = [file, ...unitFilesOf(target, 'agent')];
  assertSystemd(target);
  const changed = target.write(files);
  // Each roll-out brings a new token, which is no reason to interrupt a node that has joined.
  target.write(tokenFiles);
  const mustRejoin = !changed && target.isLive && !(await isKnownToServer(name ?? shortHostname(), server, dataDir));
  await startService(target, 'agent', changed || mustRejoin);
  return EXIT.ok;
}

/** A removed agent does not learn of it while it runs, so this asks: only a known key is renewed. */
async function isKnownToServer(name: string, serverUrl: string, folder: string): Promise<boolean> {
  const enrolment = createEnrolment({ name, serverUrl, dataDir: { ...openDataDir(folder), write() {} } });
  const identity = enrolment.stored();
  return (
    identity !== null &&
    enrolment.renew(identity).then(
      () => true,
      (error: unknown) => !(error instanceof RefusedError),
    )
  );
}
