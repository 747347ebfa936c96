export const ACCESS_SCHEMA = ``;
