import { createHash } from 'node:crypto';
import { isIP } from 'node:net';
import type { Clock } from '../../shared/clock.ts';
import type { DataDir } from '../../shared/data-dir.ts';
import { agentTlsName, SERVER_ROLE } from '../../shared/enrolment.ts';
import { InputError } from '../../shared/errors.ts';
import { DAY_MS } from '../../shared/units.ts';
import { generateKeyPem, importKeys, SIGNING, x509 } from '../../shared/x509.ts';
import { Refusal } from '../refusal.ts';

const CA_DAYS = 30 * 365;
const AGENT_DAYS = 90;

/** The server's own certificates are never renewed, so they must hold whatever its clock said when they were made. */
const EVER_SINCE = new Date(0);

type Validity = { notBefore: Date; notAfter: Date };
type Usage = 'serverAuth' | 'clientAuth' | 'codeSigning';

export interface KeyAndCertificate {
  keyPem: string;
  certificatePem: string;
}

export type Authority = Awaited<ReturnType<typeof openAuthority>>;

/** The server's own small CA, made at the first start. */
export async function openAuthority(dataDir: DataDir, clock: Clock) {
  const inDays = (days: number) => new Date(clock.nowMs() + days * DAY_MS);

  const storedKeyPem = dataDir.read('ca.key');
  const storedCaPem = dataDir.read('ca.pem');
  if (storedCaPem && !storedKeyPem)
    throw new InputError(`${dataDir.path('ca.key')} is missing; restore it, or every agent must join again`);
  const keyPem = storedKeyPem ?? generateKeyPem();
  const keys = await importKeys(keyPem);
  const ca = storedCaPem
    ? new x509.X509Certificate(storedCaPem)
    : await x509.X509CertificateGenerator.createSelfSigned({
        name: 'CN=gpugate CA',
        keys,
        signingAlgorithm: SIGNING,
        notBefore: EVER_SINCE,
        notAfter: inDays(CA_DAYS),
        extensions: [
          new x509.BasicConstraintsExtension(true, 0, true),
          new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
          await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
        ],
      });
  const caPem = `${ca.toString('pem')}\n`;
  if (!storedCaPem) {
    dataDir.write('ca.key', keyPem, 'secret');
    dataDir.write('ca.pem', caPem, 'public');
  }

  async function issue(
    publicKey: x509.PublicKeyType,
    subject: string,
    usage: Usage,
    names: string[],
    validity: Validity,
  ) {
    const alternativeNames = names.map((value) => ({ type: isIP(value) ? ('ip' as const) : ('dns' as const), value }));
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer: ca.subject,
      publicKey,
      signingKey: keys.privateKey,
      signingAlgorithm: SIGNING,
      ...validity,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[usage]]),
        await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey),
        ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(alternativeNames)] : []),
      ],
    });
    return `${certificate.toString('pem')}\n`;
  }

  async function issueOwn(subject: string, usage: Usage, names: string[]): Promise<KeyAndCertificate> {
    const ownKeyPem = generateKeyPem();
    const { publicKey } = await importKeys(ownKeyPem);
    const validity = { notBefore: EVER_SINCE, notAfter: ca.notAfter };
    return { keyPem: ownKeyPem, certificatePem: await issue(publicKey, subject, usage, names, validity) };
  }

  return {
    caPem,
    issueHttps: (names: string[]) => issueOwn('CN=gpugate REST', 'serverAuth', names),
    /** The only certificate that may be used as a client. */
    issueGrpcClient: () => issueOwn(`CN=gpugate, OU=${SERVER_ROLE}`, 'clientAuth', []),

    /** For signing one bundle. Its key is never stored. */
    issueSigner: () => issueOwn('CN=gpugate reports', 'codeSigning', []),

    /** Takes nothing from the request but its key, once its signature shows that the sender holds it. */
    async readSigningRequest(csrPem: string) {
      const publicKey = await verifiedKeyIn(csrPem);
      return {
        keyHash: createHash('sha256').update(Buffer.from(publicKey.rawData)).digest('hex'),
        issueFor: (node: string) =>
          issue(publicKey, `CN=${node}, OU=gpugate agent`, 'serverAuth', [agentTlsName(node)], {
            // A day's allowance for a clock that is behind. Agents renew halfway between the two.
            notBefore: inDays(-1),
            notAfter: inDays(AGENT_DAYS),
          }),
      };
    },
  };
}

async function verifiedKeyIn(csrPem: string): Promise<x509.PublicKey> {
  try {
    const request = new x509.Pkcs10CertificateRequest(csrPem);
    if (await request.verify()) return request.publicKey;
  } catch {
    // Refused below, like a wrong signature.
  }
  throw new Refusal(400, 'csrPem is not a valid certificate signing request');
}
