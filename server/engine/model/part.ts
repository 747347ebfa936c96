/** What an outcome is about. It is the same in every run, since only a retest of the same part clears a failure. */
export type Part =
  | { kind: 'node' }
  | { kind: 'rail'; rail: number }
  | { kind: 'gpu'; index: number }
  /** Whatever else one check judges apart, such as an IP network or a version. */
  | { kind: 'named'; name: string };

export const WHOLE_NODE: Part = { kind: 'node' };
export const railPart = (rail: number): Part => ({ kind: 'rail', rail });
export const gpuPart = (index: number): Part => ({ kind: 'gpu', index });
export const namedPart = (name: string): Part => ({ kind: 'named', name });

export const railName = (rail: number): string => `rail ${rail}`;

/** As waivers and JSON name it. Empty for the node as a whole. */
export function partName(part: Part): string {
  switch (part.kind) {
    case 'node':
      return '';
    case 'rail':
      return railName(part.rail);
    case 'gpu':
      return `GPU ${part.index}`;
    case 'named':
      return part.name;
  }
}

export const isSamePart = (a: Part, b: Part): boolean => a.kind === b.kind && partName(a) === partName(b);

/** A report's JSON keys a node's figures by a rail's name, a GPU's address or ''. This gives the rail of such a key. */
export const railOfKey = (key: string): string | undefined => /^rail (\d+)$/.exec(key)?.[1];
