const FENCE = /^ {0,8}(?:`{3,8}|~{3,8}) ?[\w+-]{0,20} {0,8}$/;

const USER_AT_HOST = String.raw`[\w.\\-]{1,64}@[\w.-]{1,100}`;
const PROMPTS = [
  String.raw`\[${USER_AT_HOST}[^\]]{0,200}\] ?[$#%]`, // [root@gpu1 ~]#
  String.raw`${USER_AT_HOST}(?:[: ] ?[^\s$#%>]{1,200})?(?: \([^)]{1,80}\))? ?[$#%>]`, // me@gpu1:~/src$ and me@mac src %
  String.raw`[\w.-]{1,64}:[~/][^\s$#>]{0,200} ?[$#>]`, // gpu1:~ #
  String.raw`(?:-?(?:ba|z)?sh-[\d.]{1,8}|[~/][^\s$#]{0,200} ?)[$#]`, // bash-5.1$ and /work #
  String.raw`[A-Za-z][\w.-]{0,63}[$%]`, // gpu1%
  'PS(?: [^>]{1,200})?>',
  '[$%\u276f\u279c]',
];
const PROMPT = new RegExp(
  String.raw`^(?:\([\w./-]{1,80}\) ){0,2}(?:(?:${PROMPTS.join('|')})(?: |$)|[A-Z]:\\[^>]{0,200}>)`,
);

/** Older nccl-tests never print which collective they ran, or how they were launched. */
const WORTH_KEEPING = /\w_perf/;

/** Drops Markdown fences, prompts and what was typed at them. */
export function withoutPrompts(lines: readonly string[]): string[] {
  const kept: string[] = [];
  for (let at = 0; at < lines.length; at++) {
    const line = lines[at] ?? '';
    const prompt = PROMPT.exec(line);
    if (!prompt) {
      if (!FENCE.test(line)) kept.push(line);
      continue;
    }
    const parts = [line.slice(prompt[0].length).trim()];
    while (parts.at(-1)?.endsWith('\\') && at + 1 < lines.length) {
      parts.push((lines[++at] ?? '').replace(/^> /, '').trim());
    }
    const command = parts.map((part) => part.replace(/ ?\\$/, '')).join(' ');
    if (WORTH_KEEPING.test(command)) kept.push(`$ ${command}`);
  }
  return kept;
}
