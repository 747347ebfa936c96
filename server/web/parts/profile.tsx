import { leavesOf, valueAt } from '../../../shared/formats/json.ts';
import { oneLine } from '../../../shared/text.ts';
import type { Report } from '../../report/model.ts';
import { Table } from './basics.tsx';

/** Every key of a profile, with where its value comes from. */
export function ProfileTable({ profile, hostlist }: Report['profiles'][number]) {
  const { sources, provisional, inferred, removed = {}, chosen: _, ...keys } = profile;
  const marked = Array.isArray(provisional) ? provisional : [];
  const rows = leavesOf(keys).map(([path, value]) => {
    const isProvisional = marked.some((each) => path === each || path.startsWith(`${each}.`));
    return [
      path,
      <span>
        {value} {isProvisional && <span class="badge doubt">provisional</span>}
        {Array.isArray(inferred) && inferred.includes(path) && <span class="badge doubt">inferred</span>}
      </span>,
      <span class="note">{String(valueAt(sources, path) ?? '')}</span>,
    ];
  });
  const removedRows = leavesOf(removed).map(([path, value]) => [
    path,
    <span class="badge doubt">removed</span>,
    <span class="note">It was {value} in the profile that this one extends</span>,
  ]);
  return (
    <div class="profile">
      <h3>
        {profile.name || 'No profile'} <span class="note">{oneLine(hostlist, 200)}</span>
      </h3>
      <Table head={['Key|mono tight', 'Value', 'Source']} rows={[...rows, ...removedRows]} />
    </div>
  );
}
