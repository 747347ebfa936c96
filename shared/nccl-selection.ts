/**
 * Whether an NCCL_SOCKET_IFNAME or NCCL_IB_HCA list selects a name such as eth0 or mlx5_1:1.
 * Entries are prefixes, unless "=" makes them exact; a "^" before that turns the list into exclusions.
 */
export function ncclSelects(list: string, name: string): boolean {
  const [, excluding, exact, rest = ''] = /^(\^?)(=?)(.*)$/s.exec(list) ?? [];
  const [device = '', port] = name.split(':');
  const entries = rest.split(',').filter(Boolean);
  const matches = entries.some((entry) => {
    const [prefix = '', wantedPort] = entry.split(':');
    return (
      (exact ? device === prefix : device.startsWith(prefix)) &&
      (!wantedPort || !port || Number(wantedPort) === Number(port))
    );
  });
  return (matches || entries.length === 0) !== Boolean(excluding);
}
