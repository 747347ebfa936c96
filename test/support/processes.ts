import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { packageFile } from '../../shared/package-files.ts';

const GPUGATE = packageFile('dist/gpugate.js');

/** Reading a site's certificates would also take longer than the rest of Node's start. */
const NOT_INHERITED = /^GPUGATE_|^NODE_EXTRA_CA_CERTS$/;

/** A test's processes end before optimised code has paid for its compiling. Rigs and benchmarks run as users do. */
const NODE_FLAGS = process.env.VITEST ? ['--no-opt'] : [];

type Env = Record<string, string | undefined>;

/** Real gpugate processes in a scratch folder, all ended by `close`. */
export function createSandbox() {
  const dir = mkdtempSync(join(tmpdir(), 'gpugate-test-'));
  const children = new Map<ChildProcess, Promise<unknown>>();

  /** A launcher, such as `ip netns exec NAME`, must exec its command, so that the pid is gpugate's. */
  function start(args: string[], env: Env = {}, launcher: string[] = []) {
    const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name)));
    const [program, ...programArgs] = [...launcher, process.execPath, ...NODE_FLAGS, GPUGATE, ...args];
    const child = spawn(program, programArgs, { env: { ...inherited, ...env }, cwd: dir });
    const output = { stdout: '', stderr: '' };
    const watchers = new Set<() => void>();
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream].on('data', (chunk) => {
        output[stream] += chunk;
        for (const watcher of watchers) watcher();
      });
    }
    const ended = new Promise<{ code: number | null; stdout: string; stderr: string }>((done) =>
      child.on('close', (code) => done({ code, ...output })),
    );
    children.set(child, ended);

    const printed = (pattern: RegExp) =>
      new Promise<RegExpExecArray>((found, reject) => {
        const look = () => {
          const match = pattern.exec(output.stdout + output.stderr);
          if (match) found(match);
        };
        watchers.add(look);
        look();
        ended.then(({ stderr }) =>
          reject(new Error(`gpugate ${args[0]} ended without printing ${pattern}:\n${stderr}`)),
        );
      });
    const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
      child.kill(signal);
      return ended;
    };
    return { pid: child.pid as number, ended, printed, stop };
  }

  function write(name: string, content: string | object) {
    writeFileSync(
      join(dir, name),
      typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content),
    );
    return join(dir, name);
  }

  async function startServer(listen = '127.0.0.1:0', ...flags: string[]) {
    const process = start(['server', '--data-dir', 'server', '--listen', listen, ...flags]);
    const [, url] = await process.printed(/"url":"([^"]+)"/);
    const token = readFileSync(join(dir, 'server/admin.token'), 'utf8').trim();
    const env = { GPUGATE_URL: url, GPUGATE_TOKEN: token, GPUGATE_CA: join(dir, 'server/ca.pem') };
    const cli = (...args: string[]) => start(args, env).ended;
    const joinTokenFile = write('join.token', (await cli('token', 'create', '--role', 'join')).stdout);
    const agentArgs = (name: string) =>
      `agent --data-dir ${name} --listen 127.0.0.1:0 --server ${url} --name ${name} --join-token-file ${joinTokenFile}`.split(
        ' ',
      );

    return {
      ...process,
      url,
      token,
      env,
      cli,
      agentArgs,
      get: async (path: string) => (await fetch(url + path, { headers: { authorization: `Bearer ${token}` } })).json(),
      async startAgent(name: string, flags: string[] = [], agentEnv: Env = {}, launcher: string[] = []) {
        const agent = start([...agentArgs(name), ...flags], agentEnv, launcher);
        const [, port] = await agent.printed(/"port":(\d+),"msg":"listed by the server"/);
        return { ...agent, name, port: Number(port) };
      },
    };
  }

  return {
    dir,
    start,
    write,
    startServer,
    run: (args: string[], env?: Env) => start(args, env).ended,
    async close() {
      for (const child of children.keys()) child.kill('SIGKILL');
      await Promise.all(children.values());
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
