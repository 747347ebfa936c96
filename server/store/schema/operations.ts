export const OPERATIONS_SCHEMA = ``;
