export { createSystemEnvironment } from '../adapters/node/environment.ts'
