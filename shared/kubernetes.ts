import { readFileSync } from 'node:fs';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { createInterface } from 'node:readline';
import { text as readText } from 'node:stream/consumers';
import { z } from 'zod';
import { formatAddress } from './address.ts';
import { EnvironmentError, InputError, messageOf } from './errors.ts';
import { tryParseJson } from './formats/json.ts';
import { oneLine } from './text.ts';

// As much of Kubernetes' API as gpugate needs. The official client would double an agent's memory.

const ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';
const DEADLINE_MS = 15_000;
/** A watch gets a bookmark about once a minute, so one that is quiet for this long has been cut. */
const WATCH_SILENCE_MS = 150_000;
const PAGE_SIZE = 500;

export const accessSchema = z.strictObject({
  url: z.url({ protocol: /^https?$/ }),
  tokenFile: z.string().min(1),
  caFile: z.string().min(1).optional(),
});
type Access = z.infer<typeof accessSchema>;

function accessOfThisPod(): Access {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = 443 } = process.env;
  if (!host) throw new InputError('this is not a Kubernetes pod: KUBERNETES_SERVICE_HOST is not set');
  return {
    url: `https://${formatAddress({ host, port: Number(port) })}`,
    tokenFile: `${ACCOUNT_FOLDER}/token`,
    caFile: `${ACCOUNT_FOLDER}/ca.crt`,
  };
}

/** The API answered, and said no. */
export class KubernetesError extends EnvironmentError {
  readonly status: number;
  readonly retryAfterMs: number;

  constructor(status: number, answer: unknown, retryAfterMs = 0) {
    const said = z.object({ message: z.string() }).safeParse(answer).data?.message;
    super(`Kubernetes answered ${status}${said ? `: ${oneLine(said, 300)}` : ''}`);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/** For `catch`: these answers give null. */
export const unless =
  (...statuses: number[]) =>
  (error: unknown): null => {
    if (error instanceof KubernetesError && statuses.includes(error.status)) return null;
    throw error;
  };

export type KubernetesApi = ReturnType<typeof createKubernetesApi>;

export function createKubernetesApi({ url, tokenFile, caFile }: Access = accessOfThisPod(), signal?: AbortSignal) {
  const unreachable = (error: unknown) =>
    new EnvironmentError(`cannot reach Kubernetes at ${url}: ${oneLine(messageOf(error))}`);

  async function send(method: string, path: string, body: unknown, timeoutMs: number): Promise<IncomingMessage> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const headers = {
        // Read each time, since it rotates.
        authorization: `Bearer ${readFileSync(tokenFile, 'utf8').trim()}`,
        'content-type': method === 'PATCH' ? 'application/strategic-merge-patch+json' : 'application/json',
        'user-agent': 'gpugate',
      };
      const options = { method, headers, signal, timeout: timeoutMs, ca: caFile && readFileSync(caFile) };
      const request = (url.startsWith('https:') ? httpsRequest : httpRequest)(new URL(path, url), options, resolve);
      request.on('timeout', () => request.destroy(new Error(`no answer in ${timeoutMs / 1000} s`))).on('error', reject);
      request.end(body === undefined ? undefined : JSON.stringify(body));
    }).catch((error: unknown) => Promise.reject(unreachable(error)));
    const { statusCode = 0, headers } = response;
    if (statusCode < 300) return response;
    throw new KubernetesError(statusCode, await jsonOf(response), 1000 * (Number(headers['retry-after']) || 0));
  }

  const jsonOf = (response: IncomingMessage) =>
    readText(response).then(tryParseJson, (error: unknown) => Promise.reject(unreachable(error)));

  const call = async <S extends z.ZodType>(method: string, path: string, schema: S, body?: unknown) =>
    schema.parse(await jsonOf(await send(method, path, body, DEADLINE_MS)));

  return {
    call,
    write: (method: 'POST' | 'PATCH' | 'DELETE', path: string, body?: unknown) => call(method, path, z.unknown(), body),

    /** In pages, all of one moment. */
    async list<S extends z.ZodType>(path: string, query: Record<string, string>, schema: S) {
      const pageSchema = z.object({
        metadata: z.object({ resourceVersion: z.string(), continue: z.string().default('') }),
        items: z.array(schema),
      });
      const items: z.output<S>[] = [];
      for (let next = ''; ; ) {
        const search = new URLSearchParams({ ...query, limit: String(PAGE_SIZE), continue: next });
        const page = await call('GET', `${path}?${search}`, pageSchema);
        items.push(...page.items);
        next = page.metadata.continue;
        if (!next) return { items, resourceVersion: page.metadata.resourceVersion };
      }
    },

    /** Resolves once the API has taken the watch, with its lines. */
    async watch(path: string, query: Record<string, string>): Promise<AsyncIterable<string>> {
      const search = new URLSearchParams({ ...query, watch: 'true', allowWatchBookmarks: 'true' });
      const input = await send('GET', `${path}?${search}`, undefined, WATCH_SILENCE_MS);
      return createInterface({ input })[Symbol.asyncIterator]();
    },
  };
}
