import { serverConfigSchema } from '../../server/config.ts';
import { startServer } from '../../server/server.ts';
import { parseAddress } from '../../shared/address.ts';
import { InputError } from '../../shared/errors.ts';
import { daemonLog } from '../daemon-log.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { stopped, stopSignal } from '../signals.ts';
import { readConfig, readUserText } from '../user-files.ts';

interface Flags {
  dataDir: string;
  listen: string;
  tlsName?: string[];
  tlsCert?: string;
  tlsKey?: string;
  config?: string;
}

export async function server({ dataDir, listen, tlsName, tlsCert, tlsKey, config }: Flags): Promise<ExitCode> {
  if (!tlsCert !== !tlsKey) throw new InputError('--tls-cert and --tls-key go together');
  const signal = stopSignal();
  const running = await startServer({
    dataDir,
    listen: parseAddress(listen),
    config: readConfig(serverConfigSchema, config, '/etc/gpugate/server.yaml'),
    tlsNames: tlsName,
    tls: tlsCert && tlsKey ? { certificatePem: readUserText(tlsCert), keyPem: readUserText(tlsKey) } : undefined,
    log: daemonLog(),
  });
  await stopped(signal);
  await running.close();
  return EXIT.ok;
}
