import type { MlnxQos } from '../facts/fabric.ts';
import { linesOf, splitField, wordsOf } from './scan.ts';

/** Reads `mlnx_qos -i`. It prints the whole state after every change, so the last report counts. */
export function parseMlnxQos(text: string): MlnxQos | null {
  const qos: MlnxQos = { trust: null, pfcPriorities: null };
  let inPfc = false;
  for (const line of linesOf(text)) {
    const [name, value] = splitField(line);
    const [label, ...flags] = wordsOf(line);
    if (name === 'Priority trust state' && value !== '') qos.trust = value;
    if (name !== '') inPfc = name === 'PFC configuration';
    if (inPfc && label === 'enabled' && flags.length === 8) {
      qos.pfcPriorities = flags.flatMap((flag, priority) => (flag === '1' ? [priority] : []));
    }
  }
  return qos.trust === null && qos.pfcPriorities === null ? null : qos;
}
