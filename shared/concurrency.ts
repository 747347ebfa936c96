export { default as createLimiter } from 'p-limit';
