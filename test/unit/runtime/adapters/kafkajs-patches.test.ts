import { createRequire } from 'node:module'
import { expect, onTestFinished, test, vi } from 'vitest'

const require = createRequire(import.meta.url)

function getModule(path) {
  require(`kafkajs/src/${path}`)
  return require.cache[require.resolve(`kafkajs/src/${path}`)]
}

const patchTargets = [
  ['scheduleCheckPendingRequests', getModule('network/requestQueue/index.js').exports.prototype],
  ['joinAndSync', getModule('consumer/consumerGroup.js').exports.prototype],
  ['fetch', getModule('consumer/consumerGroup.js').exports.prototype],
  ['readVarIntArray', getModule('protocol/decoder.js').exports.prototype],
  ['exports', getModule('protocol/recordBatch/v0/decoder.js')],
]

const getTargetFunctions = () => patchTargets.map(([name, owner]) => owner[name])

function stubProperty(owner, name, value) {
  const originalValue = owner[name]
  owner[name] = value
  onTestFinished(() => {
    owner[name] = originalValue
  })
}

/** Imports a new instance of the module, which has not applied its patches. */
function importPatches() {
  vi.resetModules()
  return import('../../../../runtime/adapters/kafka/kafkajs-patches.ts')
}

test('importing the module patches nothing', async () => {
  const originalFunctions = getTargetFunctions()
  await importPatches()
  expect(getTargetFunctions()).toEqual(originalFunctions)
})

test('throws, and patches nothing, if the kafkajs version differs', async () => {
  const { applyKafkaJsPatches } = await importPatches()
  const originalFunctions = getTargetFunctions()
  stubProperty(require('kafkajs/package.json'), 'version', '2.3.0')
  expect(applyKafkaJsPatches).toThrow('Cannot patch kafkajs: version 2.3.0 is installed; expected 2.2.4.')
  expect(getTargetFunctions()).toEqual(originalFunctions)
})

test.each(patchTargets)('throws, and patches nothing, if %s is missing', async (name, owner) => {
  const { applyKafkaJsPatches } = await importPatches()
  stubProperty(owner, name, undefined)
  const originalFunctions = getTargetFunctions()
  const description = name === 'exports' ? 'the export' : `method "${name}"`
  expect(applyKafkaJsPatches).toThrow(
    new RegExp(`${description} of \\S+ has type undefined; expected a function`),
  )
  expect(getTargetFunctions()).toEqual(originalFunctions)
})

test('patches every target once, however often it is called', async () => {
  const { applyKafkaJsPatches } = await importPatches()
  const originalFunctions = getTargetFunctions()
  applyKafkaJsPatches()
  const patchedFunctions = getTargetFunctions()
  for (const patchedFunction of patchedFunctions) expect(originalFunctions).not.toContain(patchedFunction)
  applyKafkaJsPatches()
  expect(getTargetFunctions()).toEqual(patchedFunctions)
})
