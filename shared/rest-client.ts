import { existsSync, readFileSync } from 'node:fs';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text as readText } from 'node:stream/consumers';
import { rootCertificates } from 'node:tls';
import { z } from 'zod';
import { isLoopback } from './address.ts';
import { codeOf, EnvironmentError, InputError, messageOf } from './errors.ts';
import { tryParseJson } from './formats/json.ts';
import { oneLine } from './text.ts';

const TIMEOUT_MS = 60_000;
const SLOW_TIMEOUT_MS = 30 * 60_000;

type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

const problemSchema = z.object({ detail: z.string() });

const CONNECT_CAUSES: Record<string, string> = {
  ECONNREFUSED: 'nothing is listening there',
  ENOTFOUND: 'the host name is unknown',
  EPROTO: 'it does not speak HTTPS; a server on a loopback address takes http://',
  CERT_HAS_EXPIRED: "its certificate has expired, or this machine's clock is ahead",
  CERT_NOT_YET_VALID: "its certificate is not valid yet: this machine's clock is behind, or the server's was ahead",
  ERR_TLS_CERT_ALTNAME_INVALID: 'its certificate is not for that name; start the server with --tls-name',
};

const UNTRUSTED = [
  'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
  'UNABLE_TO_GET_ISSUER_CERT_LOCALLY',
  'SELF_SIGNED_CERT_IN_CHAIN',
  'DEPTH_ZERO_SELF_SIGNED_CERT',
  'CERT_SIGNATURE_FAILURE',
];

/** The server understood the request and said no. */
export class RefusedError extends InputError {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The server got the request, and could not carry it out. */
export class ServerError extends EnvironmentError {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export class UntrustedError extends EnvironmentError {}

export interface RestOptions {
  url: string;
  token?: string;
  caPem?: string;
  /** Only for fetching the CA itself, which is then checked against its pin. */
  unverified?: boolean;
  /** What to do about a certificate that is not trusted. */
  trustRemedy?: string;
}

export type RestClient = ReturnType<typeof createRestClient>;

export function createRestClient({
  url,
  token,
  caPem,
  unverified = false,
  trustRemedy = "set GPUGATE_CA to the server's ca.pem",
}: RestOptions) {
  const base = parseServerUrl(url);
  if (token !== undefined && !/^[!-~]+$/.test(token))
    throw new InputError('the token holds spaces or characters that no token has');

  function unreachable(error: unknown): EnvironmentError {
    const code = codeOf(error) ?? '';
    const start = `cannot reach the server at ${base}`;
    if (UNTRUSTED.includes(code)) return new UntrustedError(`${start}: its certificate is not trusted; ${trustRemedy}`);
    return new EnvironmentError(`${start}: ${CONNECT_CAUSES[code] ?? oneLine(messageOf(error))}`);
  }

  function send(method: Method, path: string, body: unknown, headers: Record<string, string>, timeoutMs: number) {
    return new Promise<IncomingMessage>((resolve, reject) => {
      const options = {
        method,
        timeout: timeoutMs,
        agent: false,
        rejectUnauthorized: !unverified,
        // The usual roots too, for a site that brings its own certificate.
        ca: caPem === undefined ? undefined : [caPem, ...usualRoots()],
        headers: {
          ...headers,
          ...(token !== undefined && { authorization: `Bearer ${token}` }),
          ...(body !== undefined && { 'content-type': 'application/json' }),
        },
      };
      const request = (base.startsWith('https:') ? httpsRequest : httpRequest)(base + path, options, resolve);
      request.on('timeout', () => request.destroy(new Error(`no answer in ${timeoutMs / 1000} s`)));
      request.on('error', (error) => reject(unreachable(error)));
      request.end(body === undefined ? undefined : JSON.stringify(body));
    });
  }

  async function read<S extends z.ZodType>(response: IncomingMessage, schema: S): Promise<z.output<S>> {
    const status = response.statusCode ?? 0;
    const json = tryParseJson(await readText(response).catch((error: unknown) => Promise.reject(unreachable(error))));
    const answer = schema.safeParse(json);
    if (status < 300 && answer.success) return answer.data;
    const detail = problemSchema.safeParse(json).data?.detail;
    if (detail === undefined)
      throw new EnvironmentError(`${base} gave an answer that is not gpugate's (HTTP ${status})`);
    throw status < 500 ? new RefusedError(status, detail) : new ServerError(status, detail);
  }

  const callWithin =
    (timeoutMs: number) =>
    async <S extends z.ZodType>(
      method: Method,
      path: string,
      schema: S,
      body?: unknown,
      headers: Record<string, string> = {},
    ): Promise<z.output<S>> =>
      read(await send(method, path, body, headers, timeoutMs), schema);

  async function* chunksOf(response: IncomingMessage): AsyncGenerator<Buffer> {
    try {
      yield* response;
    } catch (error) {
      throw unreachable(error);
    }
  }

  return Object.assign(callWithin(TIMEOUT_MS), {
    /** For answers that the server works out from a run's whole evidence. */
    slowly: callWithin(SLOW_TIMEOUT_MS),

    /** A file that the server names in Content-Disposition, in pieces. */
    async stream(method: Method, path: string, body?: unknown): Promise<AsyncIterable<Buffer>> {
      const response = await send(method, path, body, {}, SLOW_TIMEOUT_MS);
      return response.statusCode === 200 && response.headers['content-disposition']
        ? chunksOf(response)
        : read(response, z.never());
    },
  });
}

/** Naming a CA replaces all the others, the ones in NODE_EXTRA_CA_CERTS too. */
function usualRoots(): string[] {
  const extra = process.env.NODE_EXTRA_CA_CERTS;
  return [...rootCertificates, ...(extra && existsSync(extra) ? [readFileSync(extra, 'utf8')] : [])];
}

function parseServerUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : null;
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new InputError(`"${oneLine(text, 80)}" is not a server URL such as https://head:7400`);
  }
  if (url.protocol === 'http:' && !isLoopback(url.hostname)) {
    throw new InputError(
      `use https:// for ${url.host}: plain HTTP is only for loopback, since it would expose the token`,
    );
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}
