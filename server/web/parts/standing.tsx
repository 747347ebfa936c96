import type { Child } from 'hono/jsx';
import { notesOn } from '../../../shared/node-notes.ts';
import type { NodeVerdict } from '../../../shared/verdict.ts';
import { timeText } from '../format.ts';
import { Badge } from './basics.tsx';

// A node's present standing, as its page and its report both give it.

export const standingFactsOf = ({ status, gate, profile, testedAt }: NodeVerdict): [string, Child][] => [
  ['Status', <Badge state={status} />],
  ['Gate', gate],
  ['Profile', profile],
  ['Last tested', testedAt && timeText(testedAt)],
];

export const NodeNotes = ({ node }: { node: NodeVerdict }) => (
  <div>
    {notesOn(node, timeText).map(({ text }) => (
      <p class="notice">{text}</p>
    ))}
  </div>
);
