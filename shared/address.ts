import { isIPv4 } from 'node:net';
import { codeOf, EnvironmentError, InputError, messageOf } from './errors.ts';
import { oneLine } from './text.ts';

export interface Address {
  host: string;
  port: number;
}

/** HOST:PORT or [IPV6]:PORT. The port may be left out where there is a default. */
export function parseAddress(text: string, defaultPort?: number): Address {
  const [, v6, name, digits] = /^(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9._-]+))(?::(\d{1,5}))?$/.exec(text) ?? [];
  const host = v6 ?? name;
  const port = digits === undefined ? defaultPort : Number(digits);
  if (host === undefined || port === undefined || port > 65_535) {
    throw new InputError(
      `"${oneLine(text, 80)}" is not an address: write HOST:PORT, such as 0.0.0.0:7400 or [::]:7400`,
    );
  }
  return { host, port };
}

export const formatAddress = ({ host, port }: Address): string => `${host.includes(':') ? `[${host}]` : host}:${port}`;

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || host === '[::1]' || (isIPv4(host) && host.startsWith('127.'));
}

export const isWildcard = (host: string): boolean => host === '0.0.0.0' || host === '::';

const LISTEN_CAUSES: Record<string, string> = {
  EADDRINUSE: 'the port is already in use',
  EADDRNOTAVAIL: 'this machine has no such address',
  EACCES: 'permission denied',
  ENOTFOUND: 'the host name is unknown',
};

export function listenError(address: Address, error: unknown): EnvironmentError {
  const cause = LISTEN_CAUSES[codeOf(error) ?? ''] ?? messageOf(error);
  return new EnvironmentError(`cannot listen on ${formatAddress(address)}: ${cause}`);
}
