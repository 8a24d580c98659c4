import { createSystemEnvironment } from '../../runtime/adapters/node/environment.ts'

export const silentEnvironment = createSystemEnvironment({ info() {}, warn() {}, error() {} })
