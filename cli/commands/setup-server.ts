import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { serverConfigSchema } from '../../server/config.ts';
import { formatAddress, isLoopback, isWildcard, parseAddress } from '../../shared/address.ts';
import { InputError } from '../../shared/errors.ts';
import { packageFile } from '../../shared/package-files.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printLines } from '../output/text.ts';
import { assertTlsPair, serverSettingsSchema } from '../settings.ts';
import { assertDataMoved, configFileOf } from '../setup/config-file.ts';
import { assertSystemd, startService } from '../setup/service.ts';
import type { SetupFlags } from '../setup/target.ts';
import { openTarget, shellWord } from '../setup/target.ts';
import { assertServerSees, unitFilesOf, unitWord } from '../setup/unit.ts';

const DEFAULTS = { dataDir: '/var/lib/gpugate', listen: '0.0.0.0:7400' };
const CLIENT_SCRIPT = '/etc/gpugate/client.sh';
const SYSUSERS = '/etc/sysusers.d/gpugate.conf';
const DROP_IN = '/etc/systemd/system/gpugate-server.service.d/setup.conf';
const PUBLIC_CA_PATH = '/etc/gpugate/ca.pem';

export async function setupServer(flags: SetupFlags): Promise<ExitCode> {
  const sysusers = packageFile('server/deploy/sysusers.conf');
  if (!existsSync(sysusers)) throw new InputError('this command is in the gpugate-server package');
  const target = openTarget(flags);
  const schemas = { settings: serverSettingsSchema, config: serverConfigSchema };
  const { file, settings, before } = configFileOf(target, 'server', schemas, flags, DEFAULTS);
  const { dataDir = DEFAULTS.dataDir, listen = DEFAULTS.listen, tlsName, tlsCert, tlsKey } = settings;
  assertTlsPair(settings);
  const { host, port } = parseAddress(listen);
  const isElsewhere = dataDir !== DEFAULTS.dataDir;
  assertServerSees([dataDir, tlsCert, tlsKey], 'use a place under /etc, /srv or /var/lib');
  assertDataMoved(target, 'server', before.dataDir ?? DEFAULTS.dataDir, dataDir);
  if (isElsewhere) assertOwnFolder(target.at(dataDir));

  const exceptions = [
    ...(isElsewhere ? [`ReadWritePaths=${unitWord(dataDir)}`] : []),
    ...(port < 1024 ? ['CapabilityBoundingSet=CAP_NET_BIND_SERVICE', 'AmbientCapabilities=CAP_NET_BIND_SERVICE'] : []),
  ];
  const needsDropIn = exceptions.length > 0 || target.read(DROP_IN) !== null;
  const files = [
    file,
    { path: SYSUSERS, text: readFileSync(sysusers, 'utf8') },
    ...unitFilesOf(target, 'server'),
    ...(needsDropIn ? [{ path: DROP_IN, text: ['[Service]', ...exceptions, ''].join('\n') }] : []),
  ];
  assertSystemd(target);
  const changed = target.write(files);

  const scheme = isLoopback(host) && !tlsCert ? 'http' : 'https';
  const url = `${scheme}://${formatAddress({ host: (scheme === 'https' && tlsName?.[0]) || (isWildcard(host) ? hostname() : host), port })}`;
  const variables = `GPUGATE_URL=${shellWord(url)} GPUGATE_CA=${PUBLIC_CA_PATH}`;
  const token = `GPUGATE_TOKEN="$(cat ${shellWord(join(dataDir, 'admin.token'))})"`;
  target.write([{ path: CLIENT_SCRIPT, text: `# For root's shell.\nexport ${variables}\nexport ${token}\n` }]);

  target.run('systemd-sysusers', SYSUSERS);
  if (isElsewhere) {
    target.run('install', '-d', '-m', '700', dataDir);
    target.run('chown', '-R', 'gpugate:gpugate', dataDir);
  }
  await startService(target, 'server', changed);
  target.run('install', '-m', '644', join(dataDir, 'ca.pem'), PUBLIC_CA_PATH);
  if (target.isLive) {
    printLines([
      '',
      'Next, make a join token, and take it to each node:',
      `  . ${CLIENT_SCRIPT}; (umask 077; gpugate token create --role join > join.token)`,
      `  gpugate setup agent --server ${url} --join-token-file join.token`,
    ]);
  }
  return EXIT.ok;
}

/** The folder is about to be given to the service's user, which would ruin one that holds anything else. */
function assertOwnFolder(folder: string): void {
  const held = existsSync(folder) ? readdirSync(folder).filter((name) => name !== 'lost+found') : [];
  if (held.length > 0 && !held.includes('gpugate.db'))
    throw new InputError(`${folder} holds other files: name an empty or a new folder as the data directory`);
}
