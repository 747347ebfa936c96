/** For text that is about to be logged or printed. A token gets there when it is typed where a file or a name belongs. */
export const withoutTokens = (text: string): string => text.replace(/gg_([a-z]+)_[0-9a-f_]{16,}/g, 'gg_$1_[hidden]');
