import { groupBy } from '../collections.ts';
import type { Lldp } from '../facts/fabric.ts';
import { oneLine } from '../text.ts';
import { linesOf } from './scan.ts';

const FIELD = /^lldp\.(\S{1,32}?)\.(via|chassis\.(?:name|mac)|port\.(?:ifname|local|descr|mac))=(.*)/;

/** Reads `lldpcli -f keyvalue show neighbors`. An interface with several neighbours is left out: one of them is not the cable's end. */
export function parseLldp(text: string): Lldp {
  const entries: { name: string; fields: Map<string, string> }[] = [];
  for (const line of linesOf(text)) {
    const [, name = '', key, value = ''] = FIELD.exec(line) ?? [];
    if (key === 'via') entries.push({ name, fields: new Map() });
    else if (key && entries.at(-1)?.name === name) entries.at(-1)?.fields.set(key, oneLine(value, 100));
  }
  const neighbours = [...groupBy(entries, ({ name }) => name)].flatMap(([name, [entry, second]]) => {
    const first = (...keys: string[]) => keys.map((key) => entry?.fields.get(key)).find(Boolean) ?? null;
    const chassis = first('chassis.name', 'chassis.mac');
    return chassis && !second
      ? [{ interface: name, switch: chassis, port: first('port.ifname', 'port.local', 'port.descr', 'port.mac') }]
      : [];
  });
  return { neighbours };
}
