import {
  Composer,
  CST,
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  visit,
} from 'yaml';
import type { z } from 'zod';
import { InputError, messageOf, required } from './errors.ts';
import { isGarbled, NOT_UNICODE, oneLine } from './text.ts';
import { withTextAsWritten } from './yaml-text.ts';

export interface Problem {
  path: readonly PropertyKey[];
  message: string;
}

/** Data that a user wrote, and a way to refuse it that says where the mistake is. */
export interface Source {
  data: unknown;
  /** Of a file: the same data with every value as the text that was typed, which for a blank is empty. */
  written?: unknown;
  refuse(problems: readonly Problem[]): InputError;
}

const MAX_PROBLEMS_SHOWN = 50;

function refusalOf(problems: readonly Problem[], placeOf: (path: Problem['path']) => string): InputError {
  const lines = problems
    .slice(0, MAX_PROBLEMS_SHOWN)
    .map(({ path, message }) => `${placeOf(path)}: ${path.length > 0 ? `${oneLine(path.join('.'))}: ` : ''}${message}`);
  const more = problems.length - lines.length;
  return new InputError([...lines, ...(more > 0 ? [`and ${more} more`] : [])].join('\n'));
}

export const objectSource = (data: unknown, label: string): Source => ({
  data,
  refuse: (problems) => refusalOf(problems, () => label),
});

/** Nothing follows the key, as when the lines under it are commented out. */
export function isBlank({ data, written }: Source, path: Problem['path']): boolean {
  const at = (root: unknown) =>
    path.reduce((inner, key) => (typeof inner === 'object' && inner ? Reflect.get(inner, key) : undefined), root);
  return at(data) === null && (at(written) === '' || at(written) === null);
}

type RefuseAt = (offset: number | undefined, why: string) => Error;

const MAX_DEPTH = 64;
const MAX_ANCHORS = 1000;
const MAX_REPEATS = 100;
const MAX_REPEATED_VALUES = 100_000;
/** The parser compares every key of a map with every other. */
const MAX_KEYS = 5000;

/** Stops at the first place that is past a limit, before any work that would grow with it. */
function* tokensOf(text: string, lineCounter: LineCounter, refuseAt: RefuseAt): Generator<CST.Token> {
  const parser = new Parser(lineCounter.addNewLine);
  lineCounter.addNewLine(0);
  const refuse = (why: string) => refuseAt(parser.offset, why);
  let anchors = 0;
  let previous = '';
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === 'error') throw refuseAt(token.offset, `${token.message}: ${JSON.stringify(token.source)}`);
      yield token;
    }
    if (previous !== CST.SCALAR && CST.tokenType(lexeme) === 'anchor' && ++anchors > MAX_ANCHORS)
      throw refuse(`it has over ${MAX_ANCHORS} anchors`);
    previous = lexeme;
    // The document and the value at hand are on the stack too.
    if (parser.stack.length > MAX_DEPTH + 2) throw refuse(`it nests over ${MAX_DEPTH} deep`);
    const isTooWide = parser.stack.some(
      (open) =>
        (open.type === 'block-map' || (open.type === 'flow-collection' && open.start.source === '{')) &&
        open.items.length > MAX_KEYS + 1,
    );
    if (isTooWide) throw refuse(`a map has over ${MAX_KEYS} keys`);
  }
  yield* parser.end();
}

/** parseDocument goes on after a mistake, and takes minutes and gigabytes to list a million of them. */
function documentOf(text: string, lineCounter: LineCounter, refuseAt: RefuseAt): Document {
  let first: Error | undefined;
  function onError(at: number | number[] | { offset: number }, code: ErrorCode, message: string, isWarning?: boolean) {
    // A tag that is not known is only a warning, but would drop the start of a value such as !eth0.
    if (isWarning && code !== 'TAG_RESOLVE_FAILED') return;
    first ??= refuseAt(typeof at === 'number' ? at : Array.isArray(at) ? at[0] : at.offset, message);
    throw first;
  }
  const composer = new Composer({ merge: true, stringKeys: true });
  // The handler is not part of the library's API. Were it renamed, the errors would still be found below.
  Object.assign(composer, { onError });
  const [document, second] = composer.compose(tokensOf(text, lineCounter, refuseAt), true, text.length);
  if (second) throw refuseAt(second.range[0], 'a second document starts here, and a file holds one');
  const [error] = document?.errors ?? [];
  if (error) throw refuseAt(error.pos[0], error.message);
  return required(document, 'a forced document');
}

/** A string, which is passed over, or a comment. After a colon, two slashes are an unquoted URL's. */
const JSON_COMMENT = /"(?:[^"\\\n]|\\.)*"?|#.*|(?<!:)\/\/.*|(?<![\w/])\/\*[\s\S]*?(?:\*\/|$)/g;

/** JSON's unofficial comments become YAML's, on the same lines. In YAML proper the slashes are text. */
function withYamlComments(text: string): string {
  const converted = text.replace(JSON_COMMENT, (found) => {
    if (found.startsWith('//')) return ` #${found.slice(2)}`;
    return found.startsWith('/*') && found.endsWith('*/') ? found.replace(/.+/g, ' ') : found;
  });
  return /^\s*\{\s*"/.test(converted.replace(/#.*/g, '')) ? converted : text;
}

export function plainYaml(text: string): string {
  // YAML counts a lone CR as a line end, but the parser does not.
  const lines = text.replace(/\r\n?/g, '\n');
  // Pasting from a page brings non-breaking spaces and a code fence along.
  return withYamlComments(lines.replaceAll('\u00a0', ' ').replace(/^```\w*$/gm, ''));
}

/** Puts each anchor's value where its aliases are. The library would search the whole document for each one. */
function expandAliases(document: Document, refuse: (node: Node, why: string) => Error): void {
  const anchors = new Map<string, Node>();
  const visits = new Map<Node, number>();
  let repeatedValues = 0;
  visit(document, {
    Node(_key, node, ancestors) {
      if (isAlias(node)) {
        const target = anchors.get(node.source);
        if (!target) throw refuse(node, `*${oneLine(node.source, 80)} has no anchor above it; put text in quotes`);
        if (ancestors.includes(target)) throw refuse(node, `*${node.source} is inside its own anchor`);
        return target;
      }
      // A level of maps is two ancestors: the map and its pair.
      if (ancestors.length > 2 * MAX_DEPTH + 1) throw refuse(node, `it nests over ${MAX_DEPTH} deep`);
      const repeats = visits.get(node) ?? 0;
      visits.set(node, repeats + 1);
      if (repeats === 0 && node.anchor) anchors.set(node.anchor, node);
      if (repeats > MAX_REPEATS) throw refuse(node, `its aliases repeat something over ${MAX_REPEATS} times`);
      if (repeats > 0 && ++repeatedValues > MAX_REPEATED_VALUES)
        throw refuse(node, `its aliases repeat over ${MAX_REPEATED_VALUES} values`);
      return undefined;
    },
  });
}

/** YAML, or JSON, which is YAML too. */
export function yamlSource(text: string, file: string): Source {
  const lineCounter = new LineCounter();
  const place = (offset = 0) => `${file}:${lineCounter.linePos(offset).line}`;
  const refuseAt: RefuseAt = (offset, why) => new InputError(`${place(offset)}: ${oneLine(why)}`);
  const document = documentOf(plainYaml(text), lineCounter, refuseAt);
  expandAliases(document, (node, why) => refuseAt(node.range?.[0], why));

  const offsetOf = (path: Problem['path']): number => {
    if (path.length === 0) return 0;
    const parent = document.getIn(path.slice(0, -1), true);
    const node = isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path.at(-1))?.key
      : document.getIn(path, true);
    return isNode(node) && node.range ? node.range[0] : offsetOf(path.slice(0, -1));
  };
  const toData = (): unknown => {
    try {
      return document.toJS();
    } catch (error) {
      throw new InputError(`${file}: ${messageOf(error)}`);
    }
  };
  const data = toData();
  visit(document, {
    Scalar(_key, scalar) {
      if (isGarbled(scalar.source ?? '')) throw refuseAt(scalar.range?.[0], NOT_UNICODE);
      scalar.value = scalar.source;
    },
  });
  return { data, written: toData(), refuse: (problems) => refusalOf(problems, (path) => place(offsetOf(path))) };
}

export function problemsOf(error: z.ZodError): Problem[] {
  return error.issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys'
      ? issue.keys.map((key) => ({ path: [...issue.path, key], message: 'unknown key' }))
      : [{ path: issue.path, message: (issue.code === 'invalid_key' && issue.issues[0]?.message) || issue.message }],
  );
}

export function parseSource<S extends z.ZodType>(source: Source, schema: S): z.output<S> {
  const { data, written } = source;
  const result = schema.safeParse(written === undefined ? data : withTextAsWritten(data, written, schema));
  if (result.success) return result.data;
  throw source.refuse(
    problemsOf(result.error).map(({ path, message }) => ({
      path,
      message: isBlank(source, path) ? `it is blank: ${message}` : message,
    })),
  );
}
