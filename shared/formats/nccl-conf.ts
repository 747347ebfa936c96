/** As NCCL reads it: all before the first "=" is the name, so "export NAME=1" sets nothing that it knows. The first line wins. */
export function parseNcclConf(text: string): Record<string, string> {
  const settings = text.split('\n').flatMap((line) => {
    const equals = line.indexOf('=');
    return equals > 0 && !line.trimStart().startsWith('#') ? [[line.slice(0, equals), line.slice(equals + 1)]] : [];
  });
  return Object.fromEntries(settings.reverse());
}
