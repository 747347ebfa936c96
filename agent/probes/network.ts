import { parseIpAddr, parseIpRoute } from '../../shared/formats/ip.ts';
import type { Probe } from './probe.ts';

export const probeInterfaces: Probe<'interfaces'> = (reader) => reader.parse(parseIpAddr, 'ip', '-j', '-d', 'addr');

export const probeRoutes: Probe<'routes'> = (reader) =>
  reader.parse(
    (stdout) => (stdout.trim() === '[]' ? { routes: [] } : parseIpRoute(stdout)),
    'ip',
    '-j',
    'route',
    'show',
    'table',
    'all',
  );
