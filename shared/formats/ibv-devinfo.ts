import type { IbvDevinfo, IbvDevinfoPort } from '../facts/ibv-devinfo.ts';
import { linesOf, splitField, toInteger, toNumber, wordsOf } from './scan.ts';

export function parseIbvDevinfo(text: string): IbvDevinfo | null {
  const ports: IbvDevinfoPort[] = [];
  let device: string | null = null;
  let firmware: string | null = null;
  let port: IbvDevinfoPort | null = null;
  let lanes: number | null = null;
  for (const line of linesOf(text)) {
    const [name, rest] = splitField(line);
    // Most values are followed by their enum's number, as in "4096 (5)".
    const [value] = wordsOf(rest);
    if (value === undefined) continue;
    const number = toInteger(value);
    if (name === 'hca_id') {
      device = value;
      firmware = null;
      port = null;
    } else if (name === 'fw_ver') {
      firmware = value;
    } else if (name === 'port' && device !== null && number !== null) {
      const unknown = { state: null, activeMtuBytes: null, maxMtuBytes: null, linkLayer: null, rateGbps: null };
      port = { device, port: number, firmware, ...unknown };
      ports.push(port);
      lanes = null;
    } else if (port) {
      if (name === 'state') port.state = value.replace(/^PORT_/, '');
      if (name === 'active_mtu') port.activeMtuBytes = number;
      if (name === 'max_mtu') port.maxMtuBytes = number;
      if (name === 'link_layer') port.linkLayer = value === 'IB' ? 'InfiniBand' : value;
      if (name === 'active_width') lanes = toInteger(/^(\d{1,2})X$/.exec(value)?.[1]);
      const laneGbps = name === 'active_speed' && /^[\d.]{1,8}$/.test(value) ? toNumber(value) : null;
      if (laneGbps !== null && lanes !== null) port.rateGbps = lanes * laneGbps;
    }
  }
  return device === null ? null : { ports };
}
