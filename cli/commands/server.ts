import { X509Certificate } from 'node:crypto';
import { serverConfigSchema } from '../../server/config.ts';
import { keepHeapTight, startServer } from '../../server/server.ts';
import { parseAddress } from '../../shared/address.ts';
import { InputError, messageOf } from '../../shared/errors.ts';
import { EXIT, type ExitCode, stopped, stopSignal } from '../exit.ts';
import { assertTlsPair, configuredLog, readSettings, requiredSetting, serverSettingsSchema } from '../settings.ts';
import { connectServiceManager } from '../systemd.ts';
import { readUserText } from '../user-files.ts';

export async function server(flags: { config?: string }): Promise<ExitCode> {
  keepHeapTight();
  const { settings, config } = readSettings('server', flags, serverSettingsSchema, serverConfigSchema);
  const { tlsCert, tlsKey } = settings;
  assertTlsPair(settings);
  const log = configuredLog(settings);
  const manager = connectServiceManager(log);
  const signal = stopSignal();
  const running = await startServer({
    dataDir: requiredSetting(settings.dataDir, 'dataDir', 'server'),
    listen: parseAddress(requiredSetting(settings.listen, 'listen', 'server')),
    config,
    tlsNames: settings.tlsName,
    tls: tlsCert && tlsKey ? { certificatePem: readLiveCertificate(tlsCert), keyPem: readUserText(tlsKey) } : undefined,
    log,
  });
  await manager.ready(`Listening on ${running.url}`);
  await stopped(signal);
  await running.close();
  return EXIT.ok;
}

/** Every client would refuse an expired certificate, and none of them could mend it. */
function readLiveCertificate(file: string): string {
  const pem = readUserText(file);
  let expiresAtMs: number;
  try {
    expiresAtMs = Date.parse(new X509Certificate(pem).validTo);
  } catch (error) {
    throw new InputError(`the TLS certificate and key cannot be used: ${file}: ${messageOf(error)}`);
  }
  if (expiresAtMs > Date.now()) return pem;
  throw new InputError(
    `the certificate in ${file} expired at ${new Date(expiresAtMs).toISOString()}: renew it, or set this machine's clock`,
  );
}
