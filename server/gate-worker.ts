// The entry point of the thread that holds the server's port. It answers the gate from its own memory, and passes every
// other request to the main thread unread, so that nothing else that the server does can keep a job waiting.

import { createHash } from 'node:crypto';
import { Agent, createServer, type IncomingMessage, request, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { pipeline } from 'node:stream';
import { parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import { codeOf, messageOf } from '../shared/errors.ts';
import {
  CLIENT_HEADER,
  type GateAnswer,
  type GateNews,
  type GateThreadData,
  STATUS_HEADER,
} from './http/gate-thread.ts';

const GATE_PATH = /^\/v1\/nodes\/(\w[\w.-]*)\/gate$/;
const MAX_REMEMBERED_TOKENS = 1024;
/** The main thread writes every second. One that has hung must not be spoken for. */
const MAX_NEWS_AGE_MS = 30_000;

const { address, tls, socketPath, secret, port }: GateThreadData = workerData;
const answers = new Map<string, GateAnswer>();
let latest: Pick<GateNews, 'unknown' | 'readers'> & { atMs: number };

function hear({ changed, unknown, readers }: GateNews): void {
  for (const [node, answer] of changed) answers.set(node, answer);
  latest = { unknown, readers, atMs: performance.now() };
}

/** Whatever the main thread has told a client, the gate knows by that client's next request. */
function catchUp(): void {
  for (let news = receiveMessageOnPort(port); news; news = receiveMessageOnPort(port)) hear(news.message);
}

/** Hashing a token would cost more than the answer. */
const hashes = new Map<string, string>();
function mayUse(authorization = ''): boolean {
  if (hashes.size >= MAX_REMEMBERED_TOKENS) hashes.clear();
  const hash =
    hashes.get(authorization) ??
    createHash('sha256')
      .update(authorization.replace(/^Bearer /, ''))
      .digest('hex');
  hashes.set(authorization, hash);
  return authorization.startsWith('Bearer ') && latest.readers.has(hash);
}

const agent = new Agent({ keepAlive: true });
function passOn(incoming: IncomingMessage, response: ServerResponse): void {
  const { method, url: path, socket } = incoming;
  const headers = {
    ...incoming.headers,
    connection: 'keep-alive',
    [CLIENT_HEADER]: `${secret} ${socket.remoteAddress}`,
  };
  const passed = request({ agent, socketPath, method, path, headers, setHost: false }, (answer) => {
    const { connection: _, 'keep-alive': __, 'transfer-encoding': ___, ...own } = answer.headers;
    response.writeHead(answer.statusCode ?? 500, own).flushHeaders();
    pipeline(answer, response, () => {});
  });
  passed.on('error', () => response.headersSent || response.destroy());
  response.on('close', () => {
    if (incoming.complete && response.writableFinished) return;
    // The rest of a refused body is read and dropped, so that the client gets to see the refusal.
    incoming.unpipe().resume();
    passed.destroy();
  });
  incoming.pipe(passed);
}

function handle(incoming: IncomingMessage, response: ServerResponse): void {
  const node = incoming.method === 'GET' && GATE_PATH.exec(incoming.url ?? '')?.[1];
  if (node) catchUp();
  // Refusals are the main thread's too, which counts them.
  if (!node || !mayUse(incoming.headers.authorization) || performance.now() - latest.atMs > MAX_NEWS_AGE_MS) {
    passOn(incoming, response);
    return;
  }
  const { text, status } = answers.get(node) ?? latest.unknown;
  const length = String(Buffer.byteLength(text));
  response.writeHead(200, [
    'content-type',
    'text/plain; charset=UTF-8',
    'content-length',
    length,
    STATUS_HEADER,
    status,
  ]);
  response.end(text);
}

catchUp();
port.on('message', hear);
const server: Server = tls
  ? createTlsServer({ key: tls.keyPem, cert: tls.certificatePem }, handle)
  : createServer(handle);
server.once('error', (error) => parentPort?.postMessage({ error: { code: codeOf(error), message: messageOf(error) } }));
server.listen({ ...address, backlog: 4096 }, () => parentPort?.postMessage({ bound: server.address() }));
