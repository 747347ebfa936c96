import { credentials } from '@grpc/grpc-js';
import { generateKeyPem, importKeys, SIGNING, x509 } from '../../shared/x509.ts';
import { DAY_MS } from './clock.ts';

export async function signingRequest(keyPem = generateKeyPem()) {
  const keys = await importKeys(keyPem);
  return (await x509.Pkcs10CertificateRequestGenerator.create({ keys, signingAlgorithm: SIGNING })).toString('pem');
}

/** A client's, from the right CA. By default TLS itself lets it in, but it lacks the server's role. */
export async function clientCredentials(caPem: Buffer, caKeyPem: Buffer, changes = {}) {
  const keyPem = generateKeyPem();
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=someone',
    issuer: 'CN=gpugate CA',
    notBefore: new Date(Date.now() - DAY_MS),
    publicKey: (await importKeys(keyPem)).publicKey,
    signingKey: (await importKeys(caKeyPem.toString())).privateKey,
    signingAlgorithm: SIGNING,
    ...changes,
  });
  return credentials.createSsl(caPem, Buffer.from(keyPem), Buffer.from(certificate.toString('pem')));
}
