import { X509Certificate } from 'node:crypto';
import { z } from 'zod';
import type { DataDir } from '../shared/data-dir.ts';
import { agentTlsName, announceResponseSchema, caPinIn, caPinOf, joinResponseSchema } from '../shared/enrolment.ts';
import { EnvironmentError, InputError } from '../shared/errors.ts';
import { createKubernetesApi } from '../shared/kubernetes.ts';
import { RELEASE } from '../shared/protocol.ts';
import { createRestClient } from '../shared/rest-client.ts';
import type { AgentConfig } from './config.ts';

export interface Identity {
  keyPem: string;
  certificatePem: string;
  caPem: string;
}

export interface EnrolmentOptions {
  name: string;
  serverUrl: string;
  dataDir: DataDir;
  /** Called only to join, so that the token can be deleted afterwards. */
  readJoinToken?(): string;
  config?: Pick<AgentConfig, 'kubernetes'>;
}

async function pinInCluster({ namespace, name }: { namespace: string; name: string }): Promise<string> {
  const schema = z.object({ data: z.object({ 'ca.pem': z.string().optional() }).prefault({}) });
  const { data } = await createKubernetesApi().call(
    'GET',
    `/api/v1/namespaces/${namespace}/configmaps/${name}`,
    schema,
  );
  return data['ca.pem'] ? caPinOf(data['ca.pem']) : '';
}

/** How an agent joins its server, and stays known to it. The token is needed once; after that, the agent's key speaks for it. */
export function createEnrolment({ name, serverUrl: url, dataDir, readJoinToken, config }: EnrolmentOptions) {
  const caConfigMap = config?.kubernetes.caConfigMap;
  const anonymous = createRestClient({ url, unverified: true });
  const trustRemedy = `name the site's CA in NODE_EXTRA_CA_CERTS or, if this is a new server, delete ${dataDir.path('ca.pem')} and join again`;
  const clientTrusting = (caPem: string, token?: string) => createRestClient({ url, caPem, token, trustRemedy });

  function stored(): Identity | null {
    const [keyPem, certificatePem, caPem] = ['agent.key', 'agent.pem', 'ca.pem'].map(dataDir.read);
    if (!keyPem || !certificatePem || !caPem) return null;
    const renamed = !new X509Certificate(certificatePem).subjectAltName?.includes(`DNS:${agentTlsName(name)}`);
    return renamed ? null : { keyPem, certificatePem, caPem };
  }

  async function join(): Promise<Identity> {
    const joinToken = readJoinToken?.();
    if (joinToken === undefined) {
      throw new InputError(
        `${name} has not joined yet: pass --join-token-file, with a token from \`gpugate token create --role join\``,
      );
    }
    const pin = caPinIn(joinToken);
    if (!pin && !caConfigMap)
      throw new InputError('the token is not a join token: make one with `gpugate token create --role join`');
    const { caPem } = await anonymous('GET', '/v1/join/ca', z.object({ caPem: z.string() }));
    if (!pin && caConfigMap && caPinOf(caPem) !== (await pinInCluster(caConfigMap)))
      throw new EnvironmentError(`the CA of the server at ${url} is not in the ConfigMap ${caConfigMap.name} yet`);
    if (pin && caPinOf(caPem) !== pin)
      throw new InputError(`the join token was not made by the server at ${url}: it pins another CA`);
    return certify(new X509Certificate(caPem).toString(), joinToken);
  }

  let request: ReturnType<typeof makeSigningRequest> | undefined;
  const signingRequest = () => {
    request ??= makeSigningRequest().catch((error: unknown) => {
      request = undefined;
      throw error;
    });
    return request;
  };

  async function makeSigningRequest() {
    const { generateKeyPem, importKeys, SIGNING, x509 } = await import('../shared/x509.ts');
    let keyPem = dataDir.read('agent.key');
    if (!keyPem) {
      keyPem = generateKeyPem();
      dataDir.write('agent.key', keyPem, 'secret');
    }
    const keys = await importKeys(keyPem);
    const csr = await x509.Pkcs10CertificateRequestGenerator.create({
      name: `CN=${name}`,
      keys,
      signingAlgorithm: SIGNING,
    });
    return { keyPem, csrPem: csr.toString('pem') };
  }

  async function certify(caPem: string, token?: string): Promise<Identity> {
    const { keyPem, csrPem } = await signingRequest();
    const body = { name, csrPem, ...RELEASE };
    const { certificatePem } = await clientTrusting(caPem, token)('POST', '/v1/join', joinResponseSchema, body);
    dataDir.write('agent.pem', certificatePem, 'public');
    dataDir.write('ca.pem', caPem, 'public');
    return { keyPem, certificatePem, caPem };
  }

  return {
    stored,
    join,
    renew: ({ caPem }: Identity): Promise<Identity> => certify(caPem),

    /** Has the server dial this agent, and returns the host at which it got through. */
    async announce({ caPem }: Identity, at: { host?: string; port: number }): Promise<string> {
      const body = { name, csrPem: (await signingRequest()).csrPem, ...at, ...RELEASE };
      return (await clientTrusting(caPem)('POST', '/v1/join/announce', announceResponseSchema, body)).host;
    },
  };
}

/** In the second half of its life, which leaves weeks to get through to the server; or dated by a clock that was ahead. */
export function isDueForRenewal({ certificatePem }: Identity, nowMs: number): boolean {
  const { validFrom, validTo } = new X509Certificate(certificatePem);
  return nowMs < Date.parse(validFrom) || nowMs > (Date.parse(validFrom) + Date.parse(validTo)) / 2;
}
