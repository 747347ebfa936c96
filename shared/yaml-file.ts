import { isMap, isNode, isScalar, Lexer, LineCounter, Parser, parseDocument, visit } from 'yaml';
import type { z } from 'zod';
import { InputError, messageOf } from './errors.ts';

export interface Problem {
  path: readonly PropertyKey[];
  message: string;
}

/** Data that a user wrote, and a way to refuse it that says where the mistake is. */
export interface Source {
  data: unknown;
  refuse(problems: readonly Problem[]): InputError;
}

const describe = ({ path, message }: Problem) => (path.length > 0 ? `${path.join('.')}: ${message}` : message);

export function objectSource(data: unknown, label: string): Source {
  return { data, refuse: (problems) => new InputError(problems.map((p) => `${label}: ${describe(p)}`).join('\n')) };
}

const MAX_DEPTH = 64;
const MAX_ALIASES = 100;
/** The parser compares every key of a map with every other. */
const MAX_KEYS = 5000;

/** Stops at the first place that is past a limit, before any work that would grow with it. */
function assertWithinLimits(text: string, file: string): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    for (const _document of parser.next(lexeme));
    const isTooWide = parser.stack.some(
      (open) =>
        (open.type === 'block-map' || (open.type === 'flow-collection' && open.start.source === '{')) &&
        open.items.length > MAX_KEYS + 1,
    );
    // The document and the value at hand are on the stack too.
    if (parser.stack.length <= MAX_DEPTH + 2 && !isTooWide) continue;
    const line = text.slice(0, parser.offset).split('\n').length;
    throw new InputError(
      `${file}:${line}: ${isTooWide ? `a map has over ${MAX_KEYS} keys` : `it nests over ${MAX_DEPTH} deep`}`,
    );
  }
}

export function plainYaml(text: string): string {
  // YAML counts a lone CR as a line end, but the parser does not.
  const lines = text.replace(/\r\n?/g, '\n');
  // Pasting from a page brings non-breaking spaces and a code fence along.
  return lines.replaceAll('\u00a0', ' ').replace(/^```\w*$/gm, '');
}

/** YAML, or JSON, which is YAML too. */
export function yamlSource(text: string, file: string): Source {
  const lineCounter = new LineCounter();
  const plain = plainYaml(text);
  assertWithinLimits(plain, file);
  const document = parseDocument(plain, { lineCounter, prettyErrors: false, merge: true });
  const place = (offset: number) => `${file}:${lineCounter.linePos(offset).line}`;
  const [syntax] = document.errors;
  if (syntax) throw new InputError(`${place(syntax.pos[0])}: ${syntax.message}`);
  visit(document, {
    Alias(_key, alias, ancestors) {
      if (ancestors.some((each) => isNode(each) && 'anchor' in each && each.anchor === alias.source))
        throw new InputError(`${place(alias.range?.[0] ?? 0)}: *${alias.source} is inside its own anchor`);
    },
  });

  const offsetOf = (path: readonly PropertyKey[]): number => {
    if (path.length === 0) return 0;
    const parent = document.getIn(path.slice(0, -1), true);
    const node = isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path.at(-1))?.key
      : document.getIn(path, true);
    return isNode(node) && node.range ? node.range[0] : offsetOf(path.slice(0, -1));
  };
  try {
    return {
      data: document.toJS({ maxAliasCount: MAX_ALIASES }),
      refuse: (problems) =>
        new InputError(problems.map((p) => `${place(offsetOf(p.path))}: ${describe(p)}`).join('\n')),
    };
  } catch (error) {
    const isTooMany = messageOf(error).startsWith('Excessive alias count');
    throw new InputError(
      `${file}: ${isTooMany ? `its aliases repeat something over ${MAX_ALIASES} times` : messageOf(error)}`,
    );
  }
}

export function problemsOf(error: z.ZodError): Problem[] {
  return error.issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys'
      ? issue.keys.map((key) => ({ path: [...issue.path, key], message: 'unknown key' }))
      : [{ path: issue.path, message: issue.message }],
  );
}

export function parseSource<S extends z.ZodType>(source: Source, schema: S): z.output<S> {
  const result = schema.safeParse(source.data);
  if (!result.success) throw source.refuse(problemsOf(result.error));
  return result.data;
}
