/** Where `gpugate setup slurm` puts the hooks, their settings and their token. */
export const HOOKS_FOLDER = '/etc/gpugate/slurm';

const ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?([A-Z_]\w*)=((?:'[^']*'|"[^"]*"|\\.|[^\s'"\\;])*)/gm;

/** The plain assignments in the hooks' settings, which are a shell script. */
export function parseHookSettings(text: string): Record<string, string> {
  const unquoted = (word: string) => word.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, '$1$2$3');
  return Object.fromEntries([...text.matchAll(ASSIGNMENT)].map(([, name = '', word = '']) => [name, unquoted(word)]));
}
