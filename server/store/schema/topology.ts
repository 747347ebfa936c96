export const TOPOLOGY_SCHEMA = ``;
