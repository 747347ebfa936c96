import { createSimFiles } from '../../sim/files.ts';
import { machineOf } from '../../sim/machine.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { fileTreeOf } from '../../sim/sysfs.ts';
import { simulate } from './in-process.ts';

/**
 * For `wrapHost`: changes what a simulated node shows. A file is its text, or null for none.
 * A tool is its output, null for not installed, a function of its usual output, or a whole result.
 */
export const showing =
  ({ files = {}, tools = {}, on = undefined }) =>
  (host, name) => {
    if (on && name !== on) return host;
    const tree = fileTreeOf(machineOf(scenarioSchema.parse({ nodes: 99 }), Number(name.slice(3))));
    const texts = Object.entries({ ...tree.files, ...files }).filter(([, text]) => text !== null);
    const changed = createSimFiles({ ...tree, files: Object.fromEntries(texts) });
    return {
      ...host,
      files: {
        ...changed,
        read: async (path) => (Buffer.isBuffer(files[path]) ? { value: files[path] } : changed.read(path)),
      },
      async run(command) {
        const line = [command.program, ...command.args].join(' ');
        const tool = Object.entries(tools).find(([start]) => line.startsWith(start))?.[1];
        const usual = await host.run(command);
        if (tool === null) return { error: { cause: 'missing', message: `${command.program} was not found` } };
        if (typeof tool !== 'string' && typeof tool !== 'function') return tool ?? usual;
        return {
          value: { exitCode: 0, stderr: '', stdout: typeof tool === 'string' ? tool : tool(usual.value?.stdout) },
        };
      },
    };
  };

/** The findings of one probed H800 node, as "severity code". `profile` is laid over h800-sxm. */
export async function probed({ profile = undefined, config = {}, ...changes }) {
  const options = {
    scope: 'probes',
    config,
    profile: profile && { extends: 'h800-sxm', ...profile },
    wrapHost: showing(changes),
  };
  return (await simulate({ nodes: 1 }, options)).node(1);
}

export const labelsOf = ({ findings }) => findings.map(({ severity, code }) => `${severity} ${code}`).join(', ');

/** Changes the first GPU in `nvidia-smi -q -x`. */
export const smi = (from, to) => ({ tools: { 'nvidia-smi -q': (xml) => xml.replace(from, to) } });

export const exits = (exitCode, stdout) => ({ value: { exitCode, stdout, stderr: '' } });
