export { type TestOptions, type TestThor, testViews } from './test-thor.ts'
