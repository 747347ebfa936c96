// A fleet's nodes are much alike, so what is kept of thousands of them holds its equal parts once.

type Tree = Record<string, unknown>;

const isTree = (value: unknown): value is Tree => typeof value === 'object' && value !== null;

/** Plain data equal to `value`, made of the parts of `like` wherever those are equal. Neither may be altered afterwards. */
export function sharedWith<T>(value: T, like: unknown): T {
  if (Object.is(value, like)) return like as T;
  if (!isTree(value) || !isTree(like) || Array.isArray(value) !== Array.isArray(like)) return value;
  const [keys, likeKeys] = [Object.keys(value), Object.keys(like)];
  let isEqual = keys.length === likeKeys.length;
  const copy = (Array.isArray(value) ? value.slice() : { ...value }) as Tree;
  for (let index = 0; index < keys.length; index++) {
    const key = keys[index] ?? '';
    const part = sharedWith(value[key], like[key]);
    copy[key] = part;
    isEqual &&= key === likeKeys[index] && Object.is(part, like[key]);
  }
  return (isEqual ? like : copy) as T;
}

/** Shares each value with the last one that was given under the same key. */
export function createSharer(): <T>(key: string, value: T) => T {
  const last = new Map<string, unknown>();
  return (key, value) => {
    const shared = sharedWith(value, last.get(key));
    last.set(key, shared);
    return shared;
  };
}
