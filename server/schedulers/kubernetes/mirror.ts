import { z } from 'zod';
import { sleep } from '../../../shared/clock.ts';
import { KubernetesError, unless } from '../../../shared/kubernetes.ts';
import { type Link, persist } from './persist.ts';

const WATCH_SECONDS = 300;
/** Between two watches, in case something ends each at once. */
const PAUSE_MS = 200;
const GONE = 410;

const eventSchema = z.object({
  type: z.enum(['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK', 'ERROR']),
  object: z.looseObject({
    metadata: z.looseObject({ resourceVersion: z.string().optional() }).optional(),
    code: z.int().optional(),
  }),
});

interface Source<T> {
  path: string;
  query?: Record<string, string>;
  schema: z.ZodType<T>;
  /** Null for one that is not worth keeping. */
  keyOf(item: T): string | null;
  onChange(item: T, isGone: boolean): void;
}

/** A copy of some objects: one list, and then a watch. It lists again only when the API has forgotten where it was. */
export function startMirror<T>({ path, query = {}, schema, keyOf, onChange }: Source<T>, link: Link) {
  const { api, clock, signal } = link;
  const items = new Map<string, T>();
  let resourceVersion: string | undefined;
  let isCurrent = false;

  function take(item: T, isGone: boolean): void {
    const key = keyOf(item);
    if (key === null) return;
    if (isGone) items.delete(key);
    else items.set(key, item);
    onChange(item, isGone);
  }

  async function list(): Promise<string> {
    isCurrent = false;
    const listed = await api.list(path, query, schema);
    const keys = new Set(listed.items.map(keyOf));
    for (const [key, item] of items) if (!keys.has(key)) take(item, true);
    for (const item of listed.items) take(item, false);
    return listed.resourceVersion;
  }

  async function watch(): Promise<true> {
    resourceVersion ??= await list();
    const lines = await api.watch(path, { ...query, resourceVersion, timeoutSeconds: String(WATCH_SECONDS) });
    isCurrent = true;
    for await (const line of lines) {
      const { type, object } = eventSchema.parse(JSON.parse(line));
      if (type === 'ERROR') {
        resourceVersion = undefined;
        throw new KubernetesError(object.code ?? 500, object);
      }
      if (type !== 'BOOKMARK') take(schema.parse(object), type === 'DELETED');
      resourceVersion = object.metadata?.resourceVersion;
    }
    return true;
  }

  persist(`watching ${path}`, link, async () => {
    try {
      if (!(await watch().catch(unless(GONE)))) resourceVersion = undefined;
    } catch (error) {
      isCurrent = false;
      throw error;
    }
    await sleep(clock, PAUSE_MS, signal);
  });

  return { items: items as ReadonlyMap<string, T>, isCurrent: () => isCurrent };
}
