import type { Api, Services } from '../api.ts';

export function addPlanningRoutes(_app: Api, _services: Services): void {}
